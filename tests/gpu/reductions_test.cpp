#include <cmath>
#include <utility>

#include "gpu/against_cpu.hpp"
#include "support/catch.hpp"
#include "weft/weft.hpp"

namespace weft::test::gpu_reductions {

TEMPLATE_TEST_CASE("a GPU reduces over any axes as the CPU does, whether results are few or many", "[gpu]", float,
                   f16) {
  manual_seed(1);
  const std::pair<Shape, Axes> cases[] = {{{20011}, {0}},       {{3, 5003}, {1}},         {{5003, 3}, {0}},
                                          {{601, 37}, {0}},     {{601, 37}, {1}},         {{5, 33, 7, 9}, {0, 2, 3}},
                                          {{5, 33, 7, 9}, {1}}, {{3, 2, 301, 5}, {0, 2}}, {{4, 1, 3}, {1}}};
  for (const auto& one : cases) {
    for (const bool is_channels_last : {false, true}) {
      const Axes& axes = one.second;
      CAPTURE(one.first, axes, is_channels_last);
      const auto reduce = [&](const auto& x) {
        return all_values(sum(x, axes), mean(x, axes), amax(x, axes), amin(x, axes));
      };
      CHECK(gpu_error(reduce, normal_values<TestType>(one.first, is_channels_last)) < rounding_of<TestType>);
    }
  }
}

TEST_CASE("a GPU sums 2^25 ones exactly, and counts in 16 bits without stalling", "[gpu]") {
  CHECK(sum(to_gpu(ones({1 << 25}))).item() == 1 << 25);
  CHECK(static_cast<float>(sum(to_gpu(ones<bf16>({1 << 14}))).item()) == 1 << 14);
}

TEST_CASE("a GPU reduces integers and bools exactly", "[gpu]") {
  constexpr i64 large = (i64{1} << 60) + 1;
  const auto wide = to_gpu(tensor<i64>({large, 2, -large - 2}));
  CHECK(sum(wide).item() == 0);
  CHECK(max(wide).item() == large);
  CHECK(min(wide).item() == -large - 2);
  CHECK(sum(to_gpu(full<u8>({3001}, 255))).item() == 3001 * 255);
  CHECK(prod(to_gpu(full<i32>({39}, -3))).item() == -4052555153018976267);

  const auto flags = zeros<bool>({2, 3001});
  flags[1][2999].fill_(true);
  CHECK(values(any(to_gpu(flags), {1})) == Values{0, 1});
  CHECK(sum(to_gpu(flags)).item() == 1);
}

TEST_CASE("on a GPU NaN wins an extremum, and the first of equal elements gives the index", "[gpu]") {
  manual_seed(2);
  for (const Shape& shape : {Shape{3, 5003}, Shape{5003, 3}, Shape{37, 41}}) {
    const auto x = cast<float>(randint(50, shape));
    x[1][2].fill_(NAN);
    x[-1][-1].fill_(NAN);
    for (const Index axis : {0, 1}) {
      CAPTURE(shape, axis);
      const auto pick = [&](const auto& t) {
        return all_values(argmax(t, axis), argmin(t, axis), amax(t, {axis}), amin(t, {axis}));
      };
      CHECK(gpu_error(pick, x) == 0);
    }
  }
}

TEST_CASE("a GPU reduces no elements to the identity", "[gpu]") {
  const auto x = to_gpu(zeros({0, 2, 3}));
  CHECK(values(sum(x, {0, 2})) == Values{0, 0});
  CHECK(values(prod(x, 0)) == Values(6, 1));
  CHECK(std::isnan(mean(x).item()));
  CHECK(sum(x, {1}).shape() == Shape{0, 3});
  CHECK(!any(to_gpu(zeros<bool>({0}))).item());
}

}  // namespace weft::test::gpu_reductions
