#include "weft/ops/loss.hpp"

#include <cmath>
#include <limits>
#include <vector>

#include "support/catch.hpp"
#include "weft/ops/binary_cross_entropy.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/cross_entropy.hpp"

namespace weft::loss_test {

TEST_CASE("a loss never broadcasts its target") {
  const auto x = zeros({4, 1}), y = zeros({4});
  CHECK_THROWS_WITH(
      mse_loss(x, y),
      "weft::mse_loss: 'target' has shape [4], expected [4, 1].\nA loss does not broadcast. Use reshape or expand.");
  CHECK_THROWS_AS(l1_loss(x, y), Error);
  CHECK_THROWS_AS(huber_loss(x, y), Error);
  CHECK_THROWS_AS(smooth_l1_loss(x, y), Error);
  CHECK_THROWS_AS(kl_div(x, y), Error);
  CHECK_THROWS_AS(binary_cross_entropy(x, y), Error);
  CHECK_THROWS_AS(binary_cross_entropy_with_logits(x, y), Error);
  CHECK_THROWS_AS(binary_cross_entropy_with_logits(x, x, {.weight = y}), Error);
  CHECK_THROWS_AS(binary_cross_entropy_with_logits(x, x, {.pos_weight = y}), Error);
  CHECK_THROWS_AS(cross_entropy(x, y), Error);
  CHECK_THROWS_AS(cross_entropy(x, zeros<i64>({4, 1})), Error);
  CHECK_THROWS_AS(nll_loss(x, zeros<i64>({1})), Error);
}

TEST_CASE("losses refuse values and options out of range") {
  const auto x = zeros({1, 3});
  CHECK_THROWS_AS(huber_loss(x, x, {.delta = 0}), Error);
  CHECK_THROWS_AS(smooth_l1_loss(x, x, {.beta = -1}), Error);
  CHECK_THROWS_AS(cross_entropy(x, tensor<i64>({3})), Error);
  CHECK_THROWS_AS(nll_loss(x, tensor<i64>({-1})), Error);
  CHECK_THROWS_AS(cross_entropy(x, tensor<i64>({0}), {.weight = ones({2})}), Error);
  CHECK_THROWS_AS(cross_entropy(x, x, {.ignore_index = 0}), Error);
  CHECK_THROWS_AS(cross_entropy(x, x, {.label_smoothing = 1.5}), Error);
  CHECK_THROWS_AS(binary_cross_entropy(x, x + std::numeric_limits<float>::quiet_NaN()), Error);
  CHECK_THROWS_WITH(binary_cross_entropy(tensor<float>({0, 1, 1.5}, {1, 3}), x),
                    "weft::binary_cross_entropy: 'input' holds 1.5, expected probabilities from 0 to 1.");
}

TEST_CASE("a batch whose targets are all ignored has a mean of NaN and a gradient of 0") {
  const auto x = zeros({2, 3}).requires_grad_();
  for (const Tensor<float>& weight : {Tensor<float>(), ones({3})}) {
    const auto loss = cross_entropy(x, full<i64>({2}, -100), {.weight = weight, .label_smoothing = 0.1});
    loss.backward();
    CHECK(std::isnan(loss.item()));
    CHECK(x.grad().to_vector() == std::vector<float>(6, 0));
  }
}

TEST_CASE("a class masked by -infinity leaves cross_entropy finite") {
  for (const Index classes : {3, 2500}) {
    const auto x = full({1, classes}, 1000);
    x.data()[0] = -std::numeric_limits<float>::infinity();
    const auto loss = cross_entropy(x.requires_grad_(), tensor<i64>({1}));
    loss.backward();
    CHECK(std::abs(loss.item() - std::log(classes - 1)) < 1e-5);
    CHECK(x.grad().to_vector()[0] == 0);
  }
}

TEST_CASE("binary_cross_entropy is finite at probabilities of 0 and 1") {
  const auto x = tensor<float>({0, 1, 0, 1}).requires_grad_();
  const auto terms = binary_cross_entropy(x, tensor<float>({0, 1, 1, 0}), {.reduction = Reduction::none});
  sum(terms).backward();
  CHECK(terms.to_vector() == std::vector<float>{0, 0, 100, 100});
  CHECK(x.grad().to_vector() == std::vector<float>{0, 0, -1 / 1e-12F, 1 / 1e-12F});
}

TEST_CASE("the mean of many f16 terms does not overflow") {
  CHECK(static_cast<float>(nll_loss(full<f16>({1024, 1}, -100), zeros<i64>({1024})).item()) == 100);
}

}  // namespace weft::loss_test
