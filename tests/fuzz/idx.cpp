// The examples' reader of MNIST's format.
// build: examples/common/idx.cpp -lz

#include "common/idx.hpp"

#include <zlib.h>

#include "fuzz/harness.hpp"

namespace fuzz::idx {

using namespace std::string_literals;

std::string gzipped(std::string_view bytes) {
  const std::string path = as_file("");
  gzFile file = gzopen(path.c_str(), "wb1");
  gzwrite(file, bytes.data(), bytes.size());
  require(gzclose(file) == Z_OK, "a seed can be compressed");
  return read_file(path);
}

std::string file_of(const examples::IdxArray& array) {
  std::string bytes = "\0\0\x08"s + static_cast<char>(array.sizes.size());
  for (const std::int64_t size : array.sizes) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes.append(array.bytes.begin(), array.bytes.end());
}

std::vector<std::string> seeds() {
  const std::string labels = file_of({{3}, {7, 0, 9}}), images = file_of({{2, 1, 3}, {1, 2, 3, 4, 5, 255}});
  return {labels, images, gzipped(labels), gzipped(images), file_of({{0, 28, 28}, {}})};
}

void check(std::string_view bytes) {
  const std::string path = as_file(bytes);
  for (const int rank : {1, 3}) {
    examples::IdxArray array;
    if (!accepts<std::runtime_error>([&] { array = examples::read_idx(path, rank); })) continue;
    std::int64_t count = 1;  // UBSan reports an overflow here, as the reader's callers would have one
    for (const std::int64_t size : array.sizes) count *= size;
    require(std::ssize(array.sizes) == rank && std::ssize(array.bytes) == count, "the sizes describe the bytes");
    require(bytes.starts_with("\x1f\x8b") || file_of(array) == bytes, "writing the array gives the file back");
  }
}

const Target target(seeds, check);

}  // namespace fuzz::idx
