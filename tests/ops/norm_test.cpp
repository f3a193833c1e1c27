#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/exponential.hpp"
#include "weft/ops/gradcheck.hpp"
#include "weft/ops/group_norm.hpp"
#include "weft/ops/instance_norm.hpp"
#include "weft/ops/layer_norm.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/random.hpp"
#include "weft/ops/softmax.hpp"
#include "weft/tensor/grad.hpp"
#include "weft/tensor/jvp.hpp"

namespace weft::norm_test {

using test::error_of, test::Values, test::values;
using Doubles = std::vector<DynTensor<double>>;
constexpr LayoutKind dense_layouts[] = {LayoutKind::contiguous, LayoutKind::channels_last};

/// The largest difference, or infinity if the sizes differ or a difference is NaN.
double distance(const Values& a, const Values& b) {
  double largest = 0;
  for (std::size_t i = 0; i < a.size() || i < b.size(); ++i) {
    if (a.size() != b.size() || std::isnan(a[i] - b[i])) return std::numeric_limits<double>::infinity();
    largest = std::fmax(largest, std::abs(a[i] - b[i]));
  }
  return largest;
}
double distance(const TensorLike auto& a, const Values& b) { return distance(values(a), b); }
double distance(const TensorLike auto& a, const TensorLike auto& b) { return distance(values(a), values(b)); }

template <class T = double>
DynTensor<T> random_leaf(const Shape& shape, LayoutKind layout = LayoutKind::contiguous) {
  return detail::to_dense(randn<T>(shape), layout).requires_grad_();
}

/// The identity, which sends its gradient back in a layout of the test's choosing.
struct GradientIn {
  static constexpr std::string_view name = "gradient_in";
  static constexpr Saves saves = Saves::nothing;

  LayoutKind layout;

  DynTensor<double> forward(const DynTensor<double>& x) const { return x; }
  void backward(InputGrads& result, const DynTensor<double>& grad) const {
    result.set(0, detail::to_dense(grad, layout));
  }
};

struct Norm {
  const char* name;
  Shape parameter;
  /// Takes the input, the weight and the bias.
  DynTensor<double> (*call)(const Doubles&);
};

const Shape norm_input{2, 4, 3, 2};
const Norm all_norms[] = {
    {"group_norm", {4}, [](const Doubles& t) { return group_norm(t[0], 2, t[1], t[2]); }},
    {"group_norm without parameters", {4}, [](const Doubles& t) { return group_norm(t[0], 1, 1e-3); }},
    {"layer_norm",
     {3, 2},
     [](const Doubles& t) {
       return layer_norm(t[0], {3, 2}, t[1], t[2]);
     }},
    {"rms_norm",
     {3, 2},
     [](const Doubles& t) {
       return rms_norm(t[0], {3, 2}, t[1]);
     }},
    {"instance_norm", {4}, [](const Doubles& t) { return instance_norm(t[0], {}, {}, t[1], t[2]); }},
    {"batch_norm in training",
     {4},
     [](const Doubles& t) { return batch_norm(t[0], {}, {}, t[1], t[2], {.training = true}); }},
    {"batch_norm in eval",
     {4},
     [](const Doubles& t) {
       return batch_norm(t[0], tensor<double>({1, 0, -1, 2}), tensor<double>({1, 2, 3, 4}), t[1], t[2]);
     }},
    {"softmax", {1}, [](const Doubles& t) { return softmax(t[0], 1); }},
    {"log_softmax", {1}, [](const Doubles& t) { return log_softmax(t[0], -2); }},
};

Doubles operands_for(const Norm& norm, LayoutKind layout) {
  return {random_leaf(norm_input, layout), random_leaf(norm.parameter), random_leaf(norm.parameter)};
}

TEST_CASE("norms match finite differences to second order for every pair of layouts", "[norm]") {
  manual_seed(1);
  for (const Norm& norm : all_norms) {
    for (const LayoutKind layout : dense_layouts) {
      for (const LayoutKind grad_layout : dense_layouts) {
        CAPTURE(norm.name, layout, grad_layout);
        const std::function<DynTensor<double>(const Doubles&)> f = [&](const Doubles& t) {
          return dispatch<DynTensor<double>>(GradientIn{grad_layout}, norm.call(t));
        };
        const Doubles operands = operands_for(norm, layout);
        CHECK(norm.call(operands).layout() == layout);
        CHECK(gradcheck(f, operands));
        CHECK(gradgradcheck(f, operands));
      }
    }
  }
}

TEST_CASE("norms have a third derivative", "[norm]") {
  manual_seed(2);
  for (const Norm& norm : all_norms) {
    CAPTURE(norm.name);
    const DynTensor<double> upstream = randn<double>(norm_input);
    const std::function<DynTensor<double>(const Doubles&)> slope = [&](const Doubles& t) {
      return grad(norm.call(t), t[0], upstream, {.create_graph = true});
    };
    CHECK(gradgradcheck(slope, operands_for(norm, LayoutKind::channels_last)));
  }
}

TEST_CASE("a norm's gradient is the same by kernel, by formula and by forward mode, and for any subset of operands",
          "[norm]") {
  manual_seed(3);
  for (const Norm& norm : all_norms) {
    CAPTURE(norm.name);
    const Doubles all = operands_for(norm, LayoutKind::channels_last);
    const DynTensor<double> upstream = randn<double>(norm_input), direction = randn<double>(norm_input);
    norm.call(all).backward(upstream);
    for (std::size_t k = 0; k < all.size() && all[k].has_grad(); ++k) {
      Doubles one{all[0].detach(), all[1].detach(), all[2].detach()};
      one[k].requires_grad_();
      CHECK(distance(grad(norm.call(one), one[k], upstream), all[k].grad()) == 0);
      CHECK(distance(grad(norm.call(one), one[k], upstream, {.create_graph = true}), all[k].grad()) < 1e-12);
    }
    const auto [value, tangent] = jvp(
        [&](const DynTensor<double>& x) {
          return norm.call({x, all[1], all[2]});
        },
        all[0].detach(), direction);
    CHECK(distance(sum(tangent * upstream), sum(all[0].grad() * direction)) < 1e-11);
  }
}

TEST_CASE("norms read a strided input and strided parameters", "[norm]") {
  manual_seed(4);
  const auto x = permute<3, 1, 0, 2>(randn<double>({3, 4, 2, 2}));
  const auto weight = expand(tensor<double>({2}), {4});
  STATIC_REQUIRE(std::is_same_v<decltype(group_norm(x, 2)), Tensor<double>>);
  CHECK(distance(group_norm(x, 2, weight), group_norm(clone(x), 2) * 2) < 1e-12);
  CHECK(distance(layer_norm(x, {2}, expand(tensor<double>({2}), {2})), layer_norm(clone(x), {2}) * 2) < 1e-12);
  CHECK(distance(softmax(x, 1), softmax(clone(x), 1)) == 0);
}

template <class Layout, class GradLayout>
void check_group_norm_pair() {
  manual_seed(5);
  const Tensor<float> x = randn({2, 32, 24, 20}), upstream = randn(x.shape()), weight = randn({32}), bias = randn({32});
  const auto want = group_norm_backward(upstream, x, group_norm_forward(x, 8, weight, bias).stats, weight);
  const auto input = to_layout<Layout>(x);
  const auto gradient = to_layout<GradLayout>(upstream);

  const auto copies = layout_copies();
  const std::size_t one_tensor = x.numel() * sizeof(float), most = one_tensor + one_tensor / 8;
  reset_peak_memory();
  std::size_t before = memory_stats().live_bytes;
  const auto [y, stats] = group_norm_forward(input, 8, weight, bias);
  CHECK(memory_stats().peak_bytes - before < most);
  before = memory_stats().live_bytes;
  const auto got = group_norm_backward(gradient, input, stats, weight);
  CHECK(memory_stats().peak_bytes - before < most);

  const auto leaf = input.detach().requires_grad_();
  const auto output = group_norm(leaf, 8, weight, bias);
  reset_peak_memory();
  before = memory_stats().live_bytes;
  output.backward(gradient);
  CHECK(memory_stats().peak_bytes - before < most);
  CHECK(layout_copies() == copies);

  STATIC_REQUIRE(std::is_same_v<decltype(got.input), Tensor<float, Layout>>);
  CHECK(distance(leaf.grad(), got.input) == 0);
  CHECK(distance(got.input, want.input) < 1e-5);
  CHECK(distance(got.weight, want.weight) < 1e-4);
  CHECK(distance(got.bias, want.bias) < 1e-4);
}

TEST_CASE("group_norm copies no layout and makes no temporary of the input's size, for any pair of layouts", "[norm]") {
  check_group_norm_pair<contiguous, contiguous>();
  check_group_norm_pair<contiguous, channels_last>();
  check_group_norm_pair<channels_last, contiguous>();
  check_group_norm_pair<channels_last, channels_last>();
}

TEST_CASE("group_norm_backward gives only the gradients asked for, and can be differentiated", "[norm]") {
  manual_seed(6);
  const Tensor<float> x = randn({2, 4, 3}), upstream = randn(x.shape());
  const GroupNormStats stats = group_norm_forward(x, 2).stats;
  const auto only_bias = group_norm_backward(upstream, x, stats, {}, {.input = false, .weight = false});
  CHECK_FALSE(only_bias.input.defined());
  CHECK_FALSE(only_bias.weight.defined());
  CHECK(distance(only_bias.bias, sum(upstream, {0, 2})) < 1e-6);

  const std::function<DynTensor<double>(const Doubles&)> f = [](const Doubles& t) {
    return group_norm_backward(t[0], t[1], group_norm_forward(t[1], 2).stats, t[2]).input;
  };
  CHECK(gradcheck(
      f, Doubles{random_leaf(norm_input, LayoutKind::channels_last), random_leaf(norm_input), random_leaf({4})}));
}

TEST_CASE("the variance survives a large mean", "[norm]") {
  const Values want{-1.3416, -0.4472, 0.4472, 1.3416};
  const auto row = tensor<float>({10000, 10001, 10002, 10003}, {1, 4});
  CHECK(distance(layer_norm(row, {4}), want) < 1e-4);
  CHECK(distance(group_norm(reshape(row, {1, 2, 1, 2}), 1), want) < 1e-4);
  CHECK(distance(group_norm(to_layout<channels_last>(reshape(row, {1, 2, 1, 2})), 1), want) < 1e-4);
}

TEST_CASE("a recorded backward keeps five digits at a large mean", "[norm]") {
  manual_seed(7);
  const Tensor<float> x = (randn({2, 8, 9, 7}) + 1e4).requires_grad_(), upstream = randn(x.shape());
  const Tensor<double> exact = cast<double>(x.detach()).requires_grad_();
  const auto want = grad(group_norm(exact, 2), exact, cast<double>(upstream));
  CHECK(distance(grad(group_norm(x, 2), x, upstream, {.create_graph = true}), want) < 1e-5);
}

TEST_CASE("a constant input has a finite gradient", "[norm]") {
  for (const bool create_graph : {false, true}) {
    const auto x = zeros({4}).requires_grad_(), weight = ones({4}).requires_grad_();
    const auto y = layer_norm(x, {4}, weight, zeros({4}));
    y.backward(tensor<float>({1, 0, 0, 0}), {.create_graph = create_graph});
    CHECK(distance(y, Values(4, 0)) == 0);
    CHECK(distance(x.grad(), {237.17, -79.06, -79.06, -79.06}) < 0.01);
    CHECK(distance(weight.grad(), Values(4, 0)) == 0);
  }
}

TEST_CASE("an empty input gives an empty output, zero parameter gradients and untouched statistics", "[norm]") {
  for (const Shape& shape : {Shape{0, 4, 3, 3}, Shape{2, 4, 0, 3}, Shape{2, 0, 3, 3}, Shape{2, 4, 3, 0}}) {
    for (int op = 0; op < 7; ++op) {
      for (const bool create_graph : {false, true}) {
        CAPTURE(shape, op, create_graph);
        const Shape parameter{shape[op == 4 ? 3 : 1]};
        const auto x = random_leaf(shape, dense_layouts[op % 2]), weight = random_leaf(parameter),
                   bias = random_leaf(parameter);
        const Tensor<double> mean = full<double>({shape[1]}, 3), variance = full<double>({shape[1]}, 5);
        const DynTensor<double> y = op < 2    ? batch_norm(x, mean, variance, weight, bias, {.training = op == 1})
                                    : op == 2 ? group_norm(x, 2, weight, bias)
                                    : op == 3 ? instance_norm(x, mean, variance, weight, bias)
                                    : op == 4 ? layer_norm(x, parameter, weight, bias)
                                    : op == 5 ? softmax(x, 2)
                                              : log_softmax(x, 1);
        sum(y).backward({.create_graph = create_graph});
        CHECK(y.shape() == shape);
        CHECK(x.grad().shape() == shape);
        if (op > 4) continue;
        CHECK(distance(weight.grad(), Values(parameter[0], 0)) == 0);
        CHECK(distance(bias.grad(), Values(parameter[0], 0)) == 0);
        CHECK(distance(mean, Values(shape[1], 3)) + distance(variance, Values(shape[1], 5)) == 0);
      }
    }
  }
}

TEST_CASE("batch_norm takes a gradient that is one value expanded", "[norm]") {
  manual_seed(8);
  const auto x = randn({4, 3}).requires_grad_(), weight = ones({3}).requires_grad_(),
             bias = zeros({3}).requires_grad_();
  batch_norm(x, {}, {}, weight, bias, {.training = true}).backward(expand(ones({1}), {4, 3}));
  CHECK(distance(bias.grad(), Values(3, 4)) == 0);
  CHECK(distance(weight.grad(), Values(3, 0)) < 1e-5);
  CHECK(distance(x.grad(), Values(12, 0)) < 1e-5);
}

TEST_CASE("16-bit inputs have their statistics taken in float or better, and may have float parameters", "[norm]") {
  const Tensor<bf16> x = empty<bf16>({1, 2, 32, 32});
  Values want;
  for (Index i = 0; i < x.numel(); ++i) {
    x.data()[i] = bf16(i % 2 == 0 ? 1 : 3);
    want.push_back(i % 2 == 0 ? -1 : 1);
  }
  const auto [y, stats] = group_norm_forward(x, 1);
  CHECK(distance(stats.moments, {2, 1}) == 0);
  CHECK(distance(y, want) == 0);

  for (const bool create_graph : {false, true}) {
    const Tensor<bf16> weight = ones<bf16>({2}).requires_grad_();
    const Tensor<float> bias = zeros({2}).requires_grad_();
    group_norm(x, 1, weight, bias).backward(x, {.create_graph = create_graph});
    CHECK(distance(weight.grad(), {1024, 1024}) == 0);
    CHECK(distance(bias.grad(), {2048, 2048}) == 0);
  }
}

TEST_CASE("the squared gradient through batch_norm has a derivative in training and in eval", "[norm]") {
  manual_seed(9);
  const Tensor<double> linear = randn<double>({8, 3}) * 0.3;
  for (const bool training : {true, false}) {
    const std::function<DynTensor<double>(const Doubles&)> penalty = [&](const Doubles& t) {
      const auto y = batch_norm(t[0], zeros<double>({2}), ones<double>({2}), t[1], t[2], {.training = training});
      const auto slope = grad(sum(exp(matmul(reshape(y, {4, 8}), linear))), t[0], {.create_graph = true});
      return sum(slope * slope);
    };
    const Doubles operands{random_leaf({4, 2, 2, 2}), random_leaf({2}), random_leaf({2})};
    CHECK(gradcheck(penalty, operands));
    CHECK(distance(grad(penalty(operands), operands[0]), Values(32, 0)) > 1e-3);
  }
}

TEST_CASE("running statistics move towards the mean and the unbiased variance", "[norm]") {
  // Channel 0 holds 1, 3 and 5, 11; channel 1 holds 0, 0 and 2, 6.
  const auto x = tensor<float>({1, 3, 0, 0, 5, 11, 2, 6}, {2, 2, 2});
  const Tensor<float> mean = zeros({2}), variance = ones({2});
  batch_norm(x, mean, variance, {}, {}, {.training = true, .momentum = 0.5});
  CHECK(distance(mean, {2.5, 1}) < 1e-6);
  CHECK(distance(variance, {0.5 + 28.0 / 3, 4.5}) < 1e-6);

  instance_norm(x, mean, variance, {}, {}, {.momentum = 1});
  CHECK(distance(mean, {5, 2}) < 1e-6);
  CHECK(distance(variance, {10, 4}) < 1e-6);

  const double root = std::sqrt(10.0);
  const Values want{-4 / root, -2 / root, -1, -1, 0, 6 / root, 0, 2};
  CHECK(distance(batch_norm(x, mean, variance, {}, {}, {.eps = 0}), want) < 1e-6);
  CHECK(distance(instance_norm(x, mean, variance, {}, {}, {.use_input_stats = false, .eps = 0}), want) < 1e-6);
  CHECK(distance(mean, {5, 2}) < 1e-6);
}

TEST_CASE("backward in eval uses the running statistics as they were in forward", "[norm]") {
  const Tensor<float> x = ones({2, 1}).requires_grad_(), variance = full({1}, 4);
  const auto y = batch_norm(x, zeros({1}), variance, {}, {}, {.eps = 0});
  variance.fill_(100);
  sum(y).backward();
  CHECK(distance(x.grad(), {0.5, 0.5}) == 0);
}

TEST_CASE("bad arguments to a norm get an error that names them, and change nothing", "[norm]") {
  const Tensor<float> x = ones({2, 4, 3}), mean = zeros({4}), variance = ones({4});
  const auto says = [](std::string_view text, const std::function<void()>& f) {
    const std::string error = error_of(f);
    CAPTURE(error, text);
    CHECK(error.find(text) != std::string::npos);
  };
  says("group_norm: 'groups' is 3, expected a positive divisor of the 4 channels", [&] { group_norm(x, 3); });
  says("group_norm: 'groups' is 0", [&] { group_norm(x, 0); });
  says("group_norm: 'x' has shape [4], expected 2 axes or more", [&] { group_norm(mean, 1); });
  says("group_norm: 'weight' has shape [2], expected [4]", [&] { group_norm(x, 2, ones({2})); });
  says("group_norm: 'bias' has shape [4, 1], expected [4]", [&] { group_norm(x, 2, {}, ones({4, 1})); });
  says("group_norm: 'eps' is -1", [&] { group_norm(x, 2, -1.0); });
  const GroupNormStats stats = group_norm_forward(x, 2).stats;
  says("group_norm_backward: 'grad' has shape [4], expected [2, 4, 3]", [&] { group_norm_backward(mean, x, stats); });
  says("group_norm_backward: 'stats' has moments of shape [2, 2, 2]", [&] {
    group_norm_backward(ones({3, 4}), ones({3, 4}), stats);
  });
  says("group_norm_backward: 'stats'", [&] { group_norm_backward(x, x, {}); });
  says("layer_norm: 'normalized_shape' is [4], expected the last", [&] { layer_norm(x, {4}); });
  says("layer_norm: 'normalized_shape' is []", [&] { layer_norm(x, {}); });
  says("rms_norm: 'normalized_shape' is [1, 2, 4, 3]", [&] { rms_norm(x, {1, 2, 4, 3}); });
  says("rms_norm: 'weight' has shape [4], expected [3]", [&] { rms_norm(x, {3}, mean); });
  says("batch_norm: 'running_mean' and 'running_var' are undefined", [&] { batch_norm(x, {}, {}); });
  says("batch_norm: got only one of", [&] { batch_norm(x, mean, {}); });
  says("batch_norm: 'running_var' has shape [3]", [&] { batch_norm(x, mean, ones({3}), {}, {}, {.training = true}); });
  says("batch_norm: 'running_var' is being differentiated",
       [&] { batch_norm(x, mean, ones({4}).requires_grad_(), {}, {}, {.training = true}); });
  says("batch_norm: cannot write", [&] { batch_norm(x, mean, expand(ones({1}), {4}), {}, {}, {.training = true}); });
  says("batch_norm: 'x' has shape [1, 4], expected more than one value", [&] {
    batch_norm(ones({1, 4}), mean, variance, {}, {}, {.training = true});
  });
  says("batch_norm: 'momentum' is nan",
       [&] { batch_norm(x, mean, variance, {}, {}, {.training = true, .momentum = std::nan("")}); });
  says("instance_norm: 'weight' has shape [3]", [&] { instance_norm(x, mean, variance, ones({3})); });
  says("instance_norm: 'x' has shape [2, 4, 1]", [&] { instance_norm(ones({2, 4, 1})); });
  says("softmax: 'axis' is 3", [&] { softmax(x, 3); });
  CHECK(distance(mean, Values(4, 0)) + distance(variance, Values(4, 1)) == 0);
}

}  // namespace weft::norm_test
