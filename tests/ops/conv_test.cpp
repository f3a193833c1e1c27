#include "weft/ops/conv.hpp"

#include <type_traits>
#include <vector>

#include "support/catch.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/slice.hpp"

namespace weft::conv_test {

using Values = std::vector<f32>;

TEST_CASE("a channels-last transposed convolution of ones counts the taps that reach each pixel", "[conv]") {
  const auto y = conv_transpose2d(ones<f32, channels_last>({1, 1, 2, 2}), ones<f32, channels_last>({1, 2, 3, 3}));
  STATIC_REQUIRE(std::is_same_v<decltype(y), const Tensor<f32, channels_last>>);
  REQUIRE(y.shape() == Shape{1, 2, 4, 4});
  for (const int plane : {0, 1}) {
    CHECK(y[0][plane].to_vector() == Values{1, 2, 2, 1, 2, 4, 4, 2, 2, 4, 4, 2, 1, 2, 2, 1});
  }
}

TEST_CASE("convolution takes any mix of dense layouts, both ways, without a copy", "[conv]") {
  const auto x = ones<f32, channels_last>({2, 3, 4, 5}).requires_grad_();
  const auto weight = ones<f32>({6, 3, 3, 3}).requires_grad_(), bias = ones<f32>({6}).requires_grad_();
  const auto before = layout_copies();
  const Tensor<f32, channels_last> y = conv2d(x, weight, bias, {.stride = 2, .padding = {1, 2}});
  REQUIRE(y.shape() == Shape{2, 6, 2, 4});
  y.backward(ones<f32>(y.shape()));
  CHECK(layout_copies() == before);
  CHECK(y[1][5].to_vector() == Values{7, 19, 19, 7, 10, 28, 28, 10});
  CHECK(x.grad()[1][2][1].to_vector() == Values{24, 12, 24, 12, 24});
  CHECK(weight.grad()[5][2].to_vector() == Values{6, 4, 6, 12, 8, 12, 12, 8, 12});
  CHECK(bias.grad().to_vector() == Values(6, 16));
}

TEST_CASE("convolution takes views, an item without a batch axis, and an undefined bias", "[conv]") {
  const auto signal = slice(tensor<f32>({1, 0, 2, 0, 4, 0, 8, 0}, {1, 8}), 1, 0, 8, 2);
  const Tensor<f32> y = conv1d(signal, tensor<f32>({-1, 1}, {1, 1, 2}), Tensor<f32>());
  CHECK(y.shape() == Shape{1, 3});
  CHECK(y.to_vector() == Values{1, 2, 4});
  CHECK(conv2d(ones<f32, channels_last>({2, 3, 3}), ones<f32>({4, 2, 2, 2})).to_vector() == Values(16, 8));
}

TEST_CASE("an empty batch gives an empty result and zero gradients", "[conv]") {
  const auto weight = ones<f32>({2, 3, 1, 2, 2}).requires_grad_(), bias = ones<f32>({2}).requires_grad_();
  const auto y = conv3d(ones<f32>({0, 3, 4, 4, 4}), weight, bias);
  CHECK(y.shape() == Shape{0, 2, 4, 3, 3});
  sum(y).backward();
  CHECK(weight.grad().to_vector() == Values(24, 0));
  CHECK(bias.grad().to_vector() == Values(2, 0));
}

TEST_CASE("convolution names the argument that does not fit", "[conv]") {
  const auto x = ones<f32>({1, 4, 5, 5}), weight = ones<f32>({6, 4, 3, 3});
  CHECK_THROWS_WITH(conv2d(x, weight, {.groups = 2}),
                    "weft::conv2d: 'x' has shape [1, 4, 5, 5], expected 8 channels for a 'weight' of shape "
                    "[6, 4, 3, 3] with 'groups' 2.");
  CHECK_THROWS_WITH(conv2d(x, weight, ones<f32>({4})), "weft::conv2d: 'bias' has shape [4], expected [6].");
  CHECK_THROWS_WITH(conv2d(x, weight, {.stride = {1, 0}}), "weft::conv2d: 'stride' is 0, expected 1 to 2147483647.");
  CHECK_THROWS_WITH(conv2d(x, weight, {.dilation = {1, 3}}),
                    "weft::conv2d: spatial axis 1 of 'x' has size 5 with its padding, expected at least the 7 that the "
                    "kernel spans.");
  CHECK_THROWS_AS(conv2d(x, weight, {.padding = -1}), Error);
  CHECK_THROWS_AS(conv2d(x, weight, {.padding = INT64_MAX}), Error);
  CHECK_THROWS_AS(conv2d(x, weight, {.padding = INT32_MAX}), Error);
  CHECK_THROWS_AS(conv2d(x, weight, {.groups = 0}), Error);
  CHECK_THROWS_AS(conv2d(x, ones<f32>({6, 1, 3, 3}), {.groups = 4}), Error);
  CHECK_THROWS_AS(conv2d(x, ones<f32>({6, 4, 0, 3})), Error);
  CHECK_THROWS_AS(conv2d(x, ones<f32>({6, 4, 3})), Error);
  CHECK_THROWS_AS(conv1d(x, ones<f32>({6, 4, 3})), Error);
  CHECK_THROWS_AS(conv_transpose2d(x, weight), Error);
  CHECK_THROWS_AS(conv_transpose2d(x, ones<f32>({4, 2, 3, 3}), {.output_padding = 1}), Error);
  CHECK_THROWS_AS(conv_transpose2d(x, ones<f32>({4, 2, 3, 3}), {.padding = 4}), Error);
}

}  // namespace weft::conv_test
