#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <concepts>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "weft/core/shape.hpp"

namespace weft::detail {

/// A file's name, from a string or a std::filesystem::path, whose header is slow to compile.
struct FileName {
  template <std::convertible_to<std::string_view> Text>
  FileName(const Text& name) : text(std::string_view(name)) {}
  template <class Path>
  requires requires(const Path& path) { path.native(); }
  FileName(const Path& path) : text(path.native()) {}

  std::string text;
};

/// An open file. Its errors name the op and the path.
class File {
 public:
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  [[noreturn]] void reject(std::initializer_list<Piece> problem) const {
    fail(op_, {"'", path_, "' ", concat(problem)});
  }

 protected:
  // The most that one system call moves everywhere.
  static constexpr Index most_bytes = Index{1} << 30;

  File(std::string_view op, const FileName& path) : op_(op), path_(path.text) {
    if (path_.empty() || path_.find('\0') != std::string::npos) reject({"is no file name."});
  }
  ~File() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  void require(bool succeeded, const char* action) const {
    if (!succeeded) reject({"cannot be ", action, ": ", static_cast<const char*>(std::strerror(errno)), "."});
  }

  std::string_view op_;
  std::string path_;
  int descriptor_ = -1;
};

class InputFile : public File {
 public:
  InputFile(std::string_view op, const FileName& path) : File(op, path) {
    descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // or a pipe would wait for a writer
    struct stat status = {};
    require(descriptor_ >= 0 && ::fstat(descriptor_, &status) == 0, "opened");
    if (!S_ISREG(status.st_mode)) reject({"is not a regular file."});
    size_ = status.st_size;
  }

  Index size() const { return size_; }

  void read(void* to, Index offset, Index bytes) const {
    for (Index done = 0; done < bytes;) {
      const auto wanted = static_cast<std::size_t>(smaller(bytes - done, most_bytes));
      const Index got = ::pread(descriptor_, static_cast<char*>(to) + done, wanted, offset + done);
      if (got == 0) reject({"became shorter while it was being read."});
      require(got > 0 || errno == EINTR, "read");
      done += larger(got, 0);
    }
  }

 private:
  Index size_ = 0;
};

/// Writes beside `path`, and takes its place only on `commit`, so the file there is always wholly old or wholly new.
class ReplacementFile : public File {
 public:
  ReplacementFile(std::string_view op, const FileName& path) : File(op, path), target_(path_) {
    struct stat old = {};
    const bool exists = ::stat(path_.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) reject({"is not a regular file."});
    if (exists) follow_links();
    static std::atomic<unsigned> serial{0};
    do {
      temporary_ = concat({folder(), ".weft-", ::getpid(), "-", serial.fetch_add(1), ".tmp"});
      descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    require(descriptor_ >= 0, "written");
    if (exists) ::fchmod(descriptor_, old.st_mode & 0777);
  }
  ReplacementFile(const ReplacementFile&) = delete;
  ReplacementFile& operator=(const ReplacementFile&) = delete;
  ~ReplacementFile() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  void write(const void* from, Index bytes) const {
    for (Index done = 0; done < bytes;) {
      const auto wanted = static_cast<std::size_t>(smaller(bytes - done, most_bytes));
      const Index put = ::write(descriptor_, static_cast<const char*>(from) + done, wanted);
      require(put >= 0 || errno == EINTR, "written");
      done += larger(put, 0);
    }
  }

  void commit() {
    require(::fsync(descriptor_) == 0 && ::close(std::exchange(descriptor_, -1)) == 0, "written");
    const std::string parent = folder() + ".";
    require(std::rename(temporary_.c_str(), target_.c_str()) == 0, "replaced");
    temporary_.clear();
    // Makes the new name outlast a power cut, where the file system can.
    descriptor_ = ::open(parent.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ >= 0) ::fsync(descriptor_);
  }

 private:
  /// Empty, or ending in a slash.
  std::string folder() const { return target_.substr(0, target_.rfind('/') + 1); }

  void follow_links() {
    char resolved[4096];  // PATH_MAX on Linux, and above it elsewhere
    require(::realpath(path_.c_str(), resolved) != nullptr, "written");
    target_ = resolved;
  }

  std::string target_, temporary_;
};

}  // namespace weft::detail
