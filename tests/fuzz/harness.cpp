#include "fuzz/harness.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace fuzz {
namespace {

Target::Seeds target_seeds = nullptr;
Target::Check target_check = nullptr;

}  // namespace

Target::Target(Seeds seeds, Check check) noexcept {
  target_seeds = seeds;
  target_check = check;
}

std::string as_file(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  require(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the input can be written to a file in memory");
  return "/proc/self/fd/" + std::to_string(file);
}

const std::string& scratch_folder() {
  struct Folder {
    std::string path = access("/dev/shm", W_OK) == 0 ? "/dev/shm/weft-fuzz-XXXXXX" : "/tmp/weft-fuzz-XXXXXX";
    Folder() { require(mkdtemp(path.data()) != nullptr, "a scratch folder can be made"); }
    ~Folder() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
  };
  static const Folder folder;
  return folder.path;
}

void write_file(const std::string& path, std::string_view bytes) {
  require(static_cast<bool>(std::ofstream(path, std::ios::binary) << bytes << std::flush), "a file can be written");
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "a file can be read");
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace fuzz

/// Puts the seeds in the folder that WEFT_FUZZ_CORPUS names, before libFuzzer reads it.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* corpus = std::getenv("WEFT_FUZZ_CORPUS");
  if (corpus == nullptr) return 0;
  int count = 0;
  for (const std::string& seed : fuzz::target_seeds()) {
    fuzz::write_file(corpus + ("/seed-" + std::to_string(count++)), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  fuzz::target_check({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
