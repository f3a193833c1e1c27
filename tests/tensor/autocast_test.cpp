#include "weft/tensor/autocast.hpp"

#include <cmath>
#include <limits>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/kernel_data.hpp"
#include "weft/ops/attention.hpp"
#include "weft/ops/conv.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/einsum.hpp"
#include "weft/ops/linear.hpp"
#include "weft/ops/random.hpp"
#include "weft/tensor/checkpoint.hpp"

namespace weft::autocast_test {

using test::near;
using test::values;
using test::Values;
using Function = Tensor<float> (*)(const Tensor<float>&, const Tensor<float>&);

Tensor<float> rounded(const Tensor<float>& x) { return cast<float>(cast<bf16>(x)); }

/// The result of `f`, and the gradients of both operands, end to end.
Values with_gradients(Function f, const Tensor<float>& a, const Tensor<float>& b, const Tensor<float>& upstream) {
  const Tensor<float> x = a.detach().requires_grad_(), y = b.detach().requires_grad_(), result = f(x, y);
  result.backward(upstream);
  Values all = values(result);
  for (const Values& more : {values(x.grad()), values(y.grad())}) all.insert(all.end(), more.begin(), more.end());
  return all;
}

/// Whether a float product rounds its operands here: 257 is not a bf16 value.
bool rounds() { return matmul(full({2, 2}, 257.F), ones({2, 2})).to_vector()[0] == 512; }

TEST_CASE("Autocast nests, restores, and belongs to one thread") {
  CHECK_FALSE(rounds());
  {
    const Autocast<bf16> mixed;
    CHECK(rounds());
    {
      const Autocast<bf16> exact(false);
      CHECK_FALSE(rounds());
      CHECK_FALSE(is_autocast_enabled());
    }
    CHECK(is_autocast_enabled());
    bool elsewhere = true;
    std::thread([&] { elsewhere = rounds(); }).join();
    CHECK_FALSE(elsewhere);
  }
  CHECK_FALSE(rounds());
}

TEST_CASE("Autocast leaves doubles, integers, biases and other ops alone") {
  const Autocast<bf16> mixed;
  CHECK(dot(full<f64>({2}, 257), ones<f64>({2})).item() == 514);
  CHECK(dot(full<i64>({2}, 257), ones<i64>({2})).item() == 514);
  CHECK(sum(full({2}, 257.F) * ones({2})).item() == 514);
  CHECK(linear(ones({2}), ones({1, 2}), full({1}, 257.F)).item() == 259);
  CHECK(conv1d(ones({1, 2, 1}), ones({1, 2, 1}), full({1}, 257.F)).item() == 259);
}

TEST_CASE("Autocast<f16> keeps 11 bits and the range of f16") {
  const auto product = [](float value) { return matmul(full({2, 2}, value), ones({2, 20})).to_vector()[0]; };
  const Autocast<f16> mixed;
  CHECK(product(257) == 514);
  CHECK(product(2049) == 4096);
  CHECK(product(60000) == 120000);
  CHECK(std::isinf(product(70000)));
  CHECK(conv1d(full({1, 2, 1}, 2049.F), ones({1, 2, 1})).item() == 4096);
}

TEST_CASE("products under Autocast are those of rounded operands, in both directions") {
  using X = const Tensor<float>&;
  struct Case {
    Function f;
    Shape a, b;
  };
  const Case cases[] = {{[](X a, X b) { return matmul(a, b); }, {2, 9, 21}, {21, 19}},
                        {[](X a, X b) { return linear(a, b); }, {9, 21}, {19, 21}},
                        {[](X a, X b) { return Tensor<float>(einsum("ki,jk->ij", a, b)); }, {21, 9}, {19, 21}},
                        {[](X a, X b) { return conv2d(a, b, {.padding = 1}); }, {3, 5, 6, 7}, {18, 5, 3, 3}},
                        {[](X a, X b) { return conv_transpose1d(a, b, {.stride = 2}); }, {3, 5, 6}, {5, 18, 3}}};
  manual_seed(1);
  for (const auto& [f, a_shape, b_shape] : cases) {
    CAPTURE(a_shape.numel(), b_shape.numel());
    const auto a = randn(a_shape), b = randn(b_shape), upstream = randn(f(a, b).shape());
    const Values exact = with_gradients(f, a, b, upstream);
    const Values expected = with_gradients(f, rounded(a), rounded(b), rounded(upstream));
    const Autocast<bf16> mixed;
    CHECK(near(with_gradients(f, a, b, upstream), expected, 2e-5));
    CHECK_FALSE(near(expected, exact, 1e-3));
  }
}

TEST_CASE("backward has its forward's precision, wherever it runs") {
  for (const bool in_forward : {false, true}) {
    for (const bool checkpointed : {false, true}) {
      const auto x = ones({2, 2}).requires_grad_();
      // The second product's gradient needs the first one's result, which a checkpoint works out again.
      const auto f = [](const Tensor<float>& a) { return matmul(a, full({2, 2}, 257.F)) * a; };
      const Autocast<bf16> around_backward(!in_forward);
      Tensor<float> y;
      {
        const Autocast<bf16> around_forward(in_forward);
        y = checkpointed ? checkpoint(f, x) : f(x);
      }
      sum(y).backward();
      CHECK(values(x.grad()) == Values(4, in_forward ? 4 * 256 : 4 * 257));
      CHECK(is_autocast_enabled() == !in_forward);
    }
  }
}

template <bool rounds_too>
struct Scale {
  static constexpr std::string_view name = "scale";
  static constexpr bool autocasts = rounds_too, contiguous_operands = true;

  static Tensor<float> forward(const Tensor<float>& x) { return matmul(x, full({1, 1}, 257.F)); }
  static void backward(InputGrads& result, const Tensor<float>& grad, const Tensor<float>& /*x*/) {
    result.set(0, forward(grad));
  }
};

TEST_CASE("a user's op rounds in both directions if it autocasts, and else in neither") {
  const Autocast<bf16> mixed;
  const auto x = ones({1, 1}).requires_grad_();
  const auto y = dispatch<Tensor<float>>(Scale<true>{}, x) + 1000 * dispatch<Tensor<float>>(Scale<false>{}, x);
  sum(y).backward();
  CHECK(y.item() == 257256);
  CHECK(x.grad().item() == 257256);
}

TEST_CASE("Autocast keeps infinities and NaN to the sums that they belong in") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const Autocast<bf16> mixed;
  const auto y =
      matmul(tensor<float>({1.01, infinity, 1, 1, 1, 1, 1, 1, infinity * 0}, {3, 3}), ones({3, 20})).to_vector();
  CHECK(y[0] == infinity);
  CHECK(y[20] == 3);
  CHECK(std::isnan(y[40]));
}

TEST_CASE("attention under Autocast sees only rounded operands, and is right to bf16 accuracy on any threads") {
  const Function attend = [](const Tensor<float>& q, const Tensor<float>& kv) {
    return scaled_dot_product_attention(q, kv, kv, {.is_causal = true});
  };
  manual_seed(2);
  const auto q = randn({1, 139, 19}), kv = randn({1, 151, 19}), upstream = randn(q.shape());
  const Values exact = with_gradients(attend, rounded(q), rounded(kv), rounded(upstream));
  const Autocast<bf16> mixed;
  const Values got = with_gradients(attend, q, kv, upstream);
  CHECK(got == with_gradients(attend, rounded(q), rounded(kv), rounded(upstream)));
  CHECK(near(got, exact, 0.02));
  CHECK(test::same_bits_on_any_threads([&] { return with_gradients(attend, q, kv, upstream); }));
}

}  // namespace weft::autocast_test
