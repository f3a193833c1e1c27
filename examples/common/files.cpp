#include "common/files.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "common/messages.hpp"

namespace examples {

void prepare_output_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot make the output folder ", folder, ": ", error.message(), ".");
  const auto probe = folder / ".write-test";
  const bool written = static_cast<bool>(std::ofstream(probe) << "probe" << std::flush);
  const std::string reason = std::strerror(errno);
  std::filesystem::remove(probe, error);
  if (!written) fail("cannot write in the output folder ", folder, ": ", reason, ".");
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  const std::string partial = text(path, ".partial");
  std::ofstream file(partial, std::ios::binary);
  file << bytes;
  file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (file) std::filesystem::rename(partial, path, error);
  if (!file || error) {
    std::remove(partial.c_str());
    fail("cannot write ", path, ": ", error.message(), ".");
  }
}

}  // namespace examples
