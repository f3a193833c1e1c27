#pragma once

#include <fcntl.h>
#include <sys/mman.h>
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

/// The folder part of `path`: empty, or ending in a slash.
inline std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

/// An open file. Its errors name the op and the path.
class File {
 public:
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  std::string_view op() const { return op_; }
  const std::string& path() const { return path_; }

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
    if (!S_ISREG(status.st_mode)) {
      reject({"is not a regular file.", S_ISDIR(status.st_mode) ? "\nIt is a folder: name the file in it." : ""});
    }
    size_ = status.st_size;
  }

  Index size() const { return size_; }

  /// Whether its path now leads to another file, or to none.
  bool was_replaced() const {
    struct stat opened = {}, named = {};
    return ::fstat(descriptor_, &opened) != 0 || ::stat(path_.c_str(), &named) != 0 || opened.st_ino != named.st_ino ||
           opened.st_dev != named.st_dev;
  }

  /// All of it, in pages that are copied when they are first written to. They are the caller's to unmap.
  void* map() const {
    // Without MAP_NORESERVE, a file larger than the machine's memory is refused.
    void* const pages = ::mmap(nullptr, static_cast<std::size_t>(size_), PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_NORESERVE, descriptor_, 0);
    require(pages != MAP_FAILED, "mapped");
    return pages;
  }

  std::string text(Index offset, Index bytes) const {
    std::string result(static_cast<std::size_t>(bytes), ' ');
    read(result.data(), offset, bytes);
    return result;
  }

  /// Throws unless exactly `bytes` follow `start`.
  void check_data_size(Index start, Index bytes) const {
    const Index present = size_ - start;
    if (present == bytes) return;
    reject({present < bytes ? "is truncated" : "is too long", ": it has ", present, " bytes of data, expected ", bytes,
            "."});
  }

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

/// What becomes of a symbolic link that is written to.
enum class Links : bool { followed, replaced };

/// Writes beside `path`, and takes its place only on `commit`, so the file there is always wholly old or wholly new.
class ReplacementFile : public File {
 public:
  ReplacementFile(std::string_view op, const FileName& path, Links links = Links::followed)
      : File(op, path), target_(path_) {
    struct stat old = {};
    const bool exists = ::stat(path_.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) reject({"is not a regular file."});
    if (exists && links == Links::followed) follow_links();
    static std::atomic<unsigned> serial{0};
    do {
      temporary_ = concat({folder_of(target_), ".weft-", ::getpid(), "-", serial.fetch_add(1), ".tmp"});
      descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    require(descriptor_ >= 0, "written");
    take_permissions_of(path_);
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

  /// Lets those read it who may read the file at `path`, if there is one.
  void take_permissions_of(const std::string& path) const {
    struct stat model = {};
    if (::stat(path.c_str(), &model) == 0) ::fchmod(descriptor_, model.st_mode & 0777);
  }

  void commit() {
    require(::fsync(descriptor_) == 0 && ::close(std::exchange(descriptor_, -1)) == 0, "written");
    const std::string parent = folder_of(target_) + ".";
    require(std::rename(temporary_.c_str(), target_.c_str()) == 0, "replaced");
    temporary_.clear();
    // Makes the new name outlast a power cut, where the file system can.
    descriptor_ = ::open(parent.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ >= 0) ::fsync(descriptor_);
  }

 private:
  void follow_links() {
    char resolved[4096];  // PATH_MAX on Linux, and above it elsewhere
    require(::realpath(path_.c_str(), resolved) != nullptr, "written");
    target_ = resolved;
  }

  std::string target_, temporary_;
};

}  // namespace weft::detail
