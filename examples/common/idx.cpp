#include "common/idx.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "common/messages.hpp"

namespace examples {
namespace {

/// zlib passes a file that is not gzipped through as it is.
class Unzipper {
 public:
  explicit Unzipper(const std::filesystem::path& path) : path_(path), file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) fail("cannot open ", path, ": ", std::strerror(errno), ".");
  }

  /// Fewer than `count` bytes at the end of the file. Memory follows what is there, not what a header claims.
  std::vector<std::uint8_t> read(std::uint64_t count) {
    std::vector<std::uint8_t> bytes;
    while (bytes.size() < count) {
      const std::size_t start = bytes.size();
      const auto wanted = static_cast<int>(std::min<std::uint64_t>(count - start, 1 << 20));
      bytes.resize(start + wanted);
      const int got = gzread(file_.get(), bytes.data() + start, wanted);
      check();
      bytes.resize(start + got);
      if (got < wanted) break;
    }
    return bytes;
  }

 private:
  void check() const {
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) fail("cannot read ", path_, ": ", std::strerror(errno), ".");
    if (status == Z_BUF_ERROR) fail(path_, " is truncated: its gzip stream ends early.");
    if (status != Z_OK) fail(path_, " is damaged: it does not decompress.");
  }

  std::filesystem::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace

IdxArray read_idx(const std::filesystem::path& path, int rank) {
  constexpr std::uint8_t unsigned_bytes = 0x08;
  Unzipper file(path);
  const auto header_word = [&] {
    const auto word = file.read(4);
    if (word.size() < 4) fail(path, " is truncated: it ends inside its header.");
    return std::int64_t{word[0]} << 24 | word[1] << 16 | word[2] << 8 | word[3];
  };
  if (header_word() != (unsigned_bytes << 8 | rank)) fail(path, " is not an IDX file of bytes with rank ", rank, ".");

  IdxArray array;
  std::uint64_t count = 1;
  std::int64_t room = most_idx_bytes;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t size = array.sizes.emplace_back(header_word());
    room /= std::max<std::int64_t>(size, 1);  // a size of 0 does not excuse the others
    if (room == 0) fail(path, " is damaged or too large: its sizes come to more than ", most_idx_bytes, " bytes.");
    count *= size;
  }
  array.bytes = file.read(count);
  if (array.bytes.size() < count) {
    fail(path, " is truncated: its header promises ", count, " bytes of data, but it holds ", array.bytes.size(), ".");
  }
  // Reaching the end also makes zlib verify the checksum.
  if (!file.read(1).empty()) fail(path, " is damaged: it holds more than the ", count, " bytes in its header.");
  return array;
}

}  // namespace examples
