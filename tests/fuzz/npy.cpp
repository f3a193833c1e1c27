#include "weft/io/npy.hpp"

#include <string>
#include <string_view>
#include <vector>

#include "fuzz/harness.hpp"

namespace fuzz::npy {

std::vector<std::string> seeds() {
  std::vector<std::string> files;
  for (const char* code : {"<f2", ">f4", "<f8", "|i1", ">i2", "<i4", ">i8", "|u1", "<u2", ">u4", "<u8", "|b1"}) {
    for (const int major : {1, 2, 3}) {
      const std::string header = std::string("{'descr': '") + code +
                                 "', 'fortran_order': " + (major == 2 ? "True" : "False") + ", 'shape': (2, 1, 3), }\n";
      files.push_back(std::string("\x93NUMPY") + static_cast<char>(major) + '\0' + static_cast<char>(header.size()) +
                      std::string(major == 1 ? 1 : 3, '\0') + header + std::string(6 * (code[2] - '0'), '\1'));
    }
  }
  return files;
}

void check(std::string_view bytes) {
  weft::AnyTensor array;
  if (!accepts<weft::Error>([&] { array = weft::load_npy(as_file(bytes)); })) return;
  require(array.numel() <= static_cast<weft::Index>(bytes.size()), "each element takes a byte of the file");
  const std::string again = scratch_folder() + "/again.npy";
  weft::save_npy(again, array);
  const weft::AnyTensor loaded = weft::load_npy(again);
  require(loaded.dtype() == array.dtype() && loaded.shape() == array.shape() &&
              weft::detail::same_bits(weft::detail::body(loaded), weft::detail::body(array)),
          "an array survives being saved");
}

const Target target(seeds, check);

}  // namespace fuzz::npy
