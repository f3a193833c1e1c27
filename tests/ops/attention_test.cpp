#include "weft/ops/attention.hpp"

#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

#include "support/catch.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/random.hpp"
#include "weft/ops/slice.hpp"
#include "weft/tensor/grad.hpp"

namespace weft::attention_test {

template <class T>
bool close(const DynTensor<T>& got, const DynTensor<T>& want, double tolerance) {
  const std::vector<T> a = got.to_vector(), b = want.to_vector();
  bool all = got.shape() == want.shape();
  for (std::size_t k = 0; all && k < a.size(); ++k) all = std::abs(a[k] - b[k]) <= tolerance;
  return all;
}

Tensor<double> identity(Index size) {
  Tensor<double> result = zeros<double>({size, size});
  for (Index k = 0; k < size; ++k) result.data()[k * size + k] = 1;
  return result;
}

TEST_CASE("attention's memory is linear in the sequence length, with masks and dropout") {
  constexpr Index length = 2048;
  manual_seed(1);
  const auto x = randn({length, 4}).requires_grad_(), bias = randn({length}).requires_grad_();
  const auto allowed = expand(ones<bool>({length}), {length, length});
  const int threads = get_num_threads();
  set_num_threads(2);
  reset_peak_memory();
  const auto before = memory_stats().peak_bytes;
  sum(scaled_dot_product_attention(x, x, x, bias, {.dropout_p = 0.1, .is_causal = true})).backward();
  sum(scaled_dot_product_attention(x, x, x, allowed, {.is_causal = true})).backward();
  CHECK(memory_stats().peak_bytes - before < length * length / 4);
  set_num_threads(threads);
}

TEST_CASE("attention reads views of one buffer without copying them") {
  manual_seed(2);
  const auto qkv = permute(randn({2, 9, 3, 4, 8}), {2, 0, 3, 1, 4});
  const auto q = qkv[0].detach().requires_grad_();
  const auto copies = layout_copies();
  const auto y = scaled_dot_product_attention(q, qkv[1], qkv[2]);
  y.backward(ones(y.shape()));
  CHECK(layout_copies() == copies);
  CHECK(close<float>(y, scaled_dot_product_attention(clone(q), clone(qkv[1]), clone(qkv[2])), 1e-6));
}

TEST_CASE("attention's dropout drops its share of the weights, and backward drops the same ones") {
  constexpr Index queries = 70, keys = 140;
  constexpr double p = 0.25;
  manual_seed(3);
  const auto q = randn<double>({2, queries, 3}).requires_grad_(), k = randn<double>({2, keys, 3}).requires_grad_();
  const auto v = randn<double>({2, keys, 5}).requires_grad_(), bias = randn<double>({queries, keys}).requires_grad_();
  const auto upstream = randn<double>({2, queries, 5});
  const auto attend = [&](const Tensor<double>& values) {
    manual_seed(4);
    return scaled_dot_product_attention(q, k, values, bias, {.dropout_p = p, .scale = 0.5});
  };

  // With the identity for values, the output is the weights.
  const auto kept = cast<double>(cast<bool>(attend(identity(keys))));
  CHECK(std::abs(mean(kept).item() - (1 - p)) < 0.015);
  CHECK(std::abs(mean(kept[0] * kept[1]).item() - (1 - p) * (1 - p)) < 0.02);
  CHECK(kept.to_vector() !=
        cast<double>(cast<bool>(scaled_dot_product_attention(q, k, identity(keys), {.dropout_p = p}))).to_vector());

  const auto want = matmul(softmax(matmul(q, transpose(k, 1, 2)) * 0.5 + bias, -1) * kept * (1 / (1 - p)), v);
  CHECK(close<double>(attend(v), want, 1e-12));
  const std::vector inputs{q, k, v, bias}, wanted = grad(want, inputs, upstream);
  for (const bool create_graph : {false, true}) {
    const std::vector got = grad(attend(v), inputs, upstream, {.create_graph = create_graph});
    for (std::size_t input = 0; input < inputs.size(); ++input) CHECK(close<double>(got[input], wanted[input], 1e-11));
  }
  CHECK(close<double>(scaled_dot_product_attention(q, k, v, {.dropout_p = 1}), zeros<double>({2, queries, 5}), 0));
}

TEST_CASE("attention's gradients have the same bits whether or not a head is split among threads") {
  manual_seed(5);
  const std::vector inputs{randn({300, 24}).requires_grad_(), randn({400, 24}).requires_grad_(),
                           randn({400, 20}).requires_grad_(), randn({400}).requires_grad_()};
  const auto upstream = randn({300, 20});
  const int usual = get_num_threads();
  for (const bool causal : {false, true}) {
    const auto run = [&](int threads) {
      set_num_threads(threads);
      manual_seed(6);
      const AttentionOptions options{.dropout_p = 0.2, .is_causal = causal};
      return grad(scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], inputs[3], options), inputs, upstream);
    };
    const std::vector serial = run(1), split = run(3);
    for (std::size_t input = 0; input < inputs.size(); ++input) CHECK(close<float>(split[input], serial[input], 0));
  }
  set_num_threads(usual);
}

TEST_CASE("a bias of -infinity hides a query's keys, and the lowest finite one evens them out") {
  constexpr float hidden = -std::numeric_limits<float>::infinity(), lowest = std::numeric_limits<float>::lowest();
  const auto q = tensor<float>({1, 2}, {2, 1}).requires_grad_(), v = tensor<float>({2, 4}, {2, 1}).requires_grad_();
  const auto bias = tensor<float>({hidden, hidden, lowest, lowest}, {2, 2});
  for (const bool create_graph : {false, true}) {
    const auto y = scaled_dot_product_attention(q, q.detach(), v, bias);
    const auto [of_q, of_v] = grad(sum(y), std::tuple(q, v), {.create_graph = create_graph});
    CHECK(y.to_vector() == std::vector<float>{0, 3});
    CHECK(of_q.to_vector() == std::vector<float>{0, 0.5});
    CHECK(of_v.to_vector() == std::vector<float>{0.5, 0.5});
  }
}

TEST_CASE("a NaN among attention's queries reaches that query's output alone") {
  const auto q = tensor<float>({1, std::numeric_limits<float>::quiet_NaN()}, {2, 1});
  const std::vector<float> y = scaled_dot_product_attention(q, ones({4, 1}), ones({4, 1})).to_vector();
  CHECK(y[0] == 1);
  CHECK(std::isnan(y[1]));
}

TEST_CASE("attention in bf16 sums in float") {
  const auto v = ones<bf16>({1000, 2}).requires_grad_();
  const auto y = scaled_dot_product_attention(ones<bf16>({1000, 3}), ones<bf16>({1000, 3}), v);
  y.backward(y.detach());
  CHECK(close<float>(cast<float>(y), ones({1000, 2}), 0));
  CHECK(close<float>(cast<float>(v.grad()), ones({1000, 2}), 0));
}

TEST_CASE("attention refuses bad arguments before it draws random numbers") {
  const auto x = zeros({2, 5, 3});
  const Generator before = default_generator();
  CHECK_THROWS_AS(scaled_dot_product_attention(x, zeros({2, 5, 4}), x), Error);
  CHECK_THROWS_AS(scaled_dot_product_attention(x, x, zeros({2, 4, 3})), Error);
  CHECK_THROWS_AS(scaled_dot_product_attention(x, x, zeros({3, 5, 3})), Error);
  CHECK_THROWS_AS(scaled_dot_product_attention(zeros({3}), x, x), Error);
  CHECK_THROWS_AS(scaled_dot_product_attention(x, x, x, {.dropout_p = 1.5}), Error);
  CHECK_THROWS_WITH(
      scaled_dot_product_attention(x, x, x, zeros({3, 5}), {.dropout_p = 0.5}),
      "weft::scaled_dot_product_attention: 'mask' has shape [3, 5], expected one that broadcasts to [2, 5, 5].");
  CHECK(default_generator() == before);
}

}  // namespace weft::attention_test
