#include "weft/ops/pool.hpp"

#include <limits>
#include <vector>

#include "support/catch.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/interpolate.hpp"

namespace weft::pool_test {

TEST_CASE("a channels-last average pool's backward counts the padding") {
  const auto x = zeros<float, channels_last>({1, 2, 3, 3}).requires_grad_();
  const Tensor<float, channels_last> y = avg_pool2d(x, 2, {.stride = 1, .padding = 1});
  y.backward(ones_like(y));
  CHECK(x.grad().to_vector() == std::vector<float>(18, 1));
}

TEST_CASE("a channels-last upsample is written in channels-last order, with no copy") {
  const auto x = to_layout<channels_last>(tensor<float>({0, 1, 2, 3, 4, 5, 6, 7}, {1, 2, 2, 2})).requires_grad_();
  const auto copies = layout_copies();
  const Tensor<float, channels_last> y = interpolate(x, {.scale_factor = 2});
  y.backward(ones_like(y));
  CHECK(layout_copies() == copies);
  CHECK(index(y, 0, 0, 0).to_vector() == std::vector<float>{0, 0, 1, 1});
  CHECK(index(y, 0, 1, 0).to_vector() == std::vector<float>{4, 4, 5, 5});
}

TEST_CASE("pools in bf16 sum in float") {
  const auto x = zeros<bf16, channels_last>({1, 2, 32, 32}).requires_grad_();
  const auto y = adaptive_max_pool2d(adaptive_avg_pool2d(x + 3, 1), 32);
  y.backward(ones_like(y));
  CHECK(cast<float>(y).to_vector() == std::vector<float>(2048, 3));
  CHECK(cast<float>(x.grad()).to_vector() == std::vector<float>(2048, 1));
}

TEST_CASE("pools refuse settings that leave a window empty") {
  const auto x = zeros({1, 2, 4, 4});
  CHECK_THROWS_WITH(max_pool2d(x, 2, {.padding = 2}),
                    "weft::max_pool2d: 'padding' is [2, 2], expected at most half of 'kernel_size', [2, 2].");
  CHECK_THROWS_AS(max_pool2d(x, 0), Error);
  CHECK_THROWS_AS(max_pool2d(x, 5), Error);
  CHECK_THROWS_AS(max_pool2d(x, std::numeric_limits<Index>::max()), Error);
  CHECK_THROWS_AS(max_pool2d(x, 2, {.stride = {1, 0}}), Error);
  CHECK_THROWS_AS(max_pool2d(x, 2, {.dilation = 0}), Error);
  CHECK_THROWS_AS(max_pool2d(x, 2, {.padding = 1, .dilation = 5}), Error);
  CHECK_THROWS_AS(max_pool1d(x, 2), Error);
  CHECK_THROWS_AS(avg_pool2d(x, 2, {.padding = -1}), Error);
  CHECK_THROWS_AS(avg_pool2d(x, 2, {.divisor_override = 0}), Error);
  CHECK_THROWS_AS(adaptive_avg_pool2d(x, -1), Error);
  CHECK_THROWS_AS(adaptive_max_pool2d(zeros({1, 2, 0, 4}), 1), Error);
}

TEST_CASE("interpolate refuses options that do not fix one size") {
  const auto x = zeros({1, 2, 4, 4});
  CHECK_THROWS_WITH(interpolate(x, {}), "weft::interpolate: got neither of 'size' and 'scale_factor', expected one.");
  CHECK_THROWS_AS(interpolate(x, {.size = 2, .scale_factor = 2}), Error);
  CHECK_THROWS_AS(interpolate(x, {.size = {2, 2, 2}}), Error);
  CHECK_THROWS_AS(interpolate(x, {.size = 0}), Error);
  CHECK_THROWS_AS(interpolate(x, {.scale_factor = 0.1}), Error);
  CHECK_THROWS_AS(interpolate(x, {.scale_factor = std::numeric_limits<double>::quiet_NaN()}), Error);
  CHECK_THROWS_AS(interpolate(x, {.size = std::numeric_limits<i32>::max()}), Error);
  CHECK_THROWS_AS(interpolate(x, {.size = 2, .mode = Interpolation::linear}), Error);
  CHECK_THROWS_AS(interpolate(x, {.size = 2, .align_corners = true}), Error);
  CHECK_THROWS_AS(interpolate(zeros({4, 4}), {.size = 2}), Error);
}

}  // namespace weft::pool_test
