#include "weft/float8/training.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/nn/linear.hpp"
#include "weft/ops/activations.hpp"
#include "weft/ops/loss.hpp"
#include "weft/ops/random.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/optim/adam.hpp"

namespace weft::float8_training_test {
using namespace test;

using Scaled = Params<float, wrapper<Float8Training>>;

/// Dynamic scaling from its definition, for a format with `digits` significant bits.
Values rounded(Values x, double largest, int digits, int least_exponent) {
  double peak = 0;
  for (const double value : x) peak = std::max(peak, std::abs(value));
  const auto scale = static_cast<float>(largest / peak);
  for (double& value : x) {
    const double scaled = std::clamp<double>(static_cast<float>(value) * scale, -largest, largest);
    const double spacing = std::ldexp(1, std::max(std::ilogb(scaled), least_exponent) + 1 - digits);
    value = std::nearbyint(scaled / spacing) * spacing / scale;
  }
  return x;
}

TEST_CASE("linear multiplies e4m3 operands and e5m2 gradients, as a loop over doubles does") {
  constexpr Index rows = 6, inputs = 37, outputs = 19;
  manual_seed(1);
  const nn::Linear<Scaled> layer(inputs, outputs);
  const auto x = randn({2, 3, inputs}).requires_grad_(), upstream = randn({2, 3, outputs});
  const Tensor<float> y = layer(x);
  y.backward(upstream);

  const Values a = rounded(values(x), 448, 4, -6), w = rounded(values(layer.weight), 448, 4, -6);
  const Values exact_g = values(upstream), g = rounded(exact_g, 57344, 3, -14), bias = values(layer.bias);
  Values want(g.size()), dx(a.size()), dw(w.size()), dbias(outputs);
  for (Index row = 0; row < rows; ++row) {
    for (Index out = 0; out < outputs; ++out) {
      want[row * outputs + out] = bias[out];
      dbias[out] += exact_g[row * outputs + out];
      for (Index in = 0; in < inputs; ++in) {
        want[row * outputs + out] += a[row * inputs + in] * w[out * inputs + in];
        dx[row * inputs + in] += g[row * outputs + out] * w[out * inputs + in];
        dw[out * inputs + in] += g[row * outputs + out] * a[row * inputs + in];
      }
    }
  }
  CHECK(near(values(y), want));
  CHECK(near(values(x.grad()), dx));
  CHECK(near(values(layer.weight.grad()), dw));
  CHECK(near(values(layer.bias.grad()), dbias));
}

TEST_CASE("scaling keeps tiny gradients, passes NaN on, and takes an empty batch") {
  const nn::Linear<Scaled> layer(2, 1, {.bias = false});
  const auto gradient = [&](const Tensor<float>& x, float upstream) {
    layer.weight.zero_grad();
    layer(x).backward(full({x.size(0), 1}, upstream));
    return values(layer.weight.grad());
  };
  CHECK(near({gradient(full({1, 2}, 1e-8F), 1e-9F)[0] * 1e17}, {1}));
  CHECK(std::isnan(gradient(ones({1, 2}), INFINITY)[0]));
  CHECK(gradient(ones({0, 2}), 1) == Values{0, 0});
  CHECK(fails_naming("no higher derivative", [&] {
    layer(ones({1, 2})).backward(ones({1, 1}), {.create_graph = true});
  }));
}

TEST_CASE("the graph keeps a byte for each element of the input") {
  constexpr std::size_t rows = 1024, inputs = 256;
  const nn::Linear<Scaled> layer(inputs, 1);
  const std::size_t before = memory_stats().live_bytes;
  const auto y = layer(ones({rows, inputs}));
  CHECK(memory_stats().live_bytes - before < rows * inputs * 9 / 8);
}

template <class P>
struct Net {
  nn::Linear<P> first{8, 32}, second{32, 1};
  WEFT_MODULE(Net, first, second);

  Net() = default;
  auto operator()(const auto& x) const { return second(relu(first(x))); }
};

/// The share of a noisy target's variance that is left unexplained on fresh data.
template <class P>
double error_after_training() {
  using T = ElementOf<P>;
  manual_seed(2);
  const Net<float> teacher;
  const Net<P> model;
  const auto batch = [&](Index size) {
    const NoGrad unrecorded;
    const auto x = randn({size, 8});
    return std::pair(x, teacher(x) * 5 + randn({size, 1}) * 0.15);
  };
  const auto [test_x, test_y] = batch(2000);
  const auto loss = [&](const auto& x, const auto& y) { return mse_loss(cast<float>(model(cast<T>(x))), y); };
  optim::Adam optimizer(model, {.lr = 0.01});
  for (int step = 0; step < 400; ++step) {
    const auto [x, y] = batch(64);
    optimizer.set_lr_factor(1 - step / 400.0);
    optimizer.zero_grad();
    loss(x, y).backward();
    optimizer.step();
  }
  return loss(test_x, test_y).item() / mse_loss(test_y - mean(test_y), test_y * 0).item();
}

TEST_CASE("a network converges in float8, and in bf16, about as it does in float") {
  const double exact = error_after_training<float>();
  const double scaled = error_after_training<Scaled>(), narrow = error_after_training<bf16>();
  CHECK(exact < 0.1);
  CHECK(scaled < 1.2 * exact);
  CHECK(narrow < 1.2 * exact);
}

}  // namespace weft::float8_training_test
