#include <algorithm>
#include <optional>
#include <set>
#include <string>

#include "common/dataset.hpp"
#include "examples/program.hpp"
#include "support/catch.hpp"

namespace examples::dataset_test {

TEST_CASE("without the data set there are drawn shapes of every class, and the description says so", "[dataset]") {
  const test::Scratch scratch;
  const Data data = load_data(std::nullopt, scratch / "absent");
  CHECK(data.description.starts_with("drawn shapes"));
  CHECK(std::set(data.train.labels.bytes.begin(), data.train.labels.bytes.end()).size() == class_count);
  CHECK(!std::equal(data.test.images.bytes.begin(), data.test.images.bytes.end(), data.train.images.bytes.begin()));

  constexpr int pixels = 28 * 28;
  REQUIRE(data.test.images.bytes.size() == data.test.labels.bytes.size() * pixels);
  for (int k = 0; k < 100; ++k) {
    const auto image = data.test.images.bytes.begin() + k * pixels;
    const auto lit = std::count_if(image, image + pixels, [](int pixel) { return pixel > 64; });
    CHECK((lit > 30 && lit < 600));
  }
}

}  // namespace examples::dataset_test
