#include "weft/ops/softmax.hpp"

#include <cmath>
#include <limits>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/permute.hpp"

namespace weft::softmax_test {
using namespace test;

TEST_CASE("softmax treats infinities, NaN and scalars as PyTorch does", "[softmax]") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const auto x =
      tensor<double>({0, -infinity, 0, -infinity, -infinity, -infinity, 1, infinity, 2, 1, std::nan(""), 2}, {4, 3});
  for (const Values& y : {values(softmax(x, 1)), values(permute<1, 0>(softmax(permute<1, 0>(x), 0)))}) {
    CHECK(Values(y.begin(), y.begin() + 3) == Values{0.5, 0, 0.5});
    for (std::size_t i = 3; i < y.size(); ++i) CHECK(std::isnan(y[i]));
  }
  CHECK(values(log_softmax(x, 1))[1] == -infinity);
  CHECK(values(log_softmax(tensor<double>({0, -2000}), 0)) == Values{0, -2000});
  CHECK(softmax(full<double>({}, 7), -1).item() == 1);
}

}  // namespace weft::softmax_test
