#pragma once

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <string>

#include "support/checks.hpp"
#include "weft/io/safetensors.hpp"

namespace weft::test {
namespace fs = std::filesystem;

/// A file that a Python package wrote: see tools/make_file_values.py.
inline std::string stored_file(const std::string& name) {
  const AnyTensor bytes = load_safetensors(WEFT_TEST_DATA "/files.safetensors").at(name);
  return {static_cast<const char*>(bytes.data()), static_cast<std::size_t>(bytes.numel())};
}

inline std::string bytes_of(const fs::path& file) {
  std::string bytes(fs::file_size(file), ' ');
  std::ifstream(file, std::ios::binary).read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  return bytes;
}

inline std::string safetensors_bytes(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

/// An empty folder, which goes when the test ends.
struct FileFolder {
  FileFolder() { fs::create_directory(path); }
  ~FileFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  auto files() const { return std::distance(fs::directory_iterator(path), {}); }
  std::set<std::string> names() const {
    std::set<std::string> found;
    for (const auto& entry : fs::directory_iterator(path)) found.insert(entry.path().filename());
    return found;
  }

  fs::path put(const std::string& name, const std::string& bytes) const {
    std::ofstream(path / name, std::ios::binary) << bytes;
    return path / name;
  }
  fs::path put_stored(const std::string& name) const { return put(name, stored_file(name)); }

  fs::path path = fs::temp_directory_path() / ("weft-io-test-" + std::to_string(getpid()));
};

/// The status of a child that calls `save`: 0 if that said that a file cannot be written. A limit of 1000 bytes a file
/// stands in for a full disk, and its signal goes to `at_limit`, which can pick that moment for SIGKILL.
int with_small_disk(void (*at_limit)(int), const auto& save) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit limit{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, at_limit);
    _exit(fails_naming("cannot be written", save) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace weft::test
