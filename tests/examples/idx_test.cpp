#include "common/idx.hpp"

#include <string>

#include "examples/program.hpp"
#include "examples/sample_images.hpp"
#include "support/catch.hpp"

namespace examples::test::idx_test {

TEST_CASE("an IDX file whose sizes are past the limit is refused from its header, even if one of them is 0", "[idx]") {
  const Scratch scratch;
  const std::string path = scratch / "images";
  const auto read = [&](std::initializer_list<std::uint32_t> sizes) {
    std::string header{0, 0, 8, 3};
    for (const std::uint32_t size : sizes) {
      for (const int shift : {24, 16, 8, 0}) header += static_cast<char>(size >> shift);
    }
    return read_idx(put_file(path, header), 3);
  };
  const std::string too_large = path + " is damaged or too large: its sizes come to more than 64000000000 bytes.";
  CHECK_THROWS_WITH(read({UINT32_MAX, UINT32_MAX, 0}), too_large);
  CHECK_THROWS_WITH(read({0, UINT32_MAX, UINT32_MAX}), too_large);
  CHECK_THROWS_WITH(read({4000, 4000, 4001}), too_large);
  CHECK_THROWS_WITH(read({4000, 4000, 4000}),
                    path + " is truncated: its header promises 64000000000 bytes of data, but it holds 0.");
  CHECK(read({0, 28, 28}).bytes.empty());
}

}  // namespace examples::test::idx_test
