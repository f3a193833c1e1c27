#include <cmath>
#include <limits>
#include <string_view>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

// One op of each family of kernels in the 16-bit types, against float on the same rounded inputs. Sums are long enough
// that accumulating them in 16 bits would show.
namespace weft::half_ops_test {
using namespace test;

template <class T>
using Inputs = std::vector<DynTensor<T>>;

/// The output, and then the gradient of each input.
template <class T>
Inputs<float> both_ways(DynTensor<T> (*op)(const Inputs<T>&), const Inputs<float>& rounded) {
  Inputs<T> inputs;
  for (const auto& x : rounded) inputs.push_back(clone(cast<T>(x)).requires_grad_());
  const DynTensor<T> y = op(inputs);
  manual_seed(2);
  y.backward(cast<T>(cast<float>(cast<bf16>(rand(y.shape()) + 0.5))));
  Inputs<float> results{cast<float>(y.detach())};
  for (const auto& x : inputs) results.push_back(cast<float>(x.grad()));
  return results;
}

/// Each result may be off by `roundings` times what rounding its largest value could cost.
template <class T>
void compare(DynTensor<T> (*narrow_op)(const Inputs<T>&), DynTensor<float> (*float_op)(const Inputs<float>&),
             const std::vector<Shape>& shapes, double roundings) {
  const double rounding = std::same_as<T, bf16> ? 0x1p-8 : 0x1p-11;
  for (const LayoutKind layout : {LayoutKind::contiguous, LayoutKind::channels_last}) {
    manual_seed(1);
    Inputs<float> rounded;
    for (const Shape& shape : shapes)
      rounded.push_back(detail::to_dense(cast<float>(cast<T>(randn(shape) + 0.5)), layout));
    const Inputs<float> got = both_ways(narrow_op, rounded), want = both_ways(float_op, rounded);
    for (std::size_t k = 0; k < want.size(); ++k) {
      INFO((std::same_as<T, bf16> ? "bf16" : "f16") << ", layout " << static_cast<int>(layout) << ", result " << k);
      REQUIRE(got[k].shape() == want[k].shape());
      CHECK(max(abs(got[k] - want[k])).item() / (rounding * max(abs(want[k])).item()) <= roundings);
    }
  }
}

template <class F, class T>
DynTensor<T> call(const Inputs<T>& inputs) {
  return F{}(inputs);
}

template <class F>
void check(std::string_view family, const std::vector<Shape>& shapes, F /*op*/, double roundings = 1.1) {
  INFO(family);
  compare<bf16>(call<F, bf16>, call<F, float>, shapes, roundings);
  compare<f16>(call<F, f16>, call<F, float>, shapes, roundings);
}

/// `count` ids below `end`, each many times.
Tensor<i64> ids(Index count, Index end) { return remainder(arange(count) * 7, end); }

// clang-format off
TEST_CASE("16-bit ops and their gradients are those of float, rounded", "[half]") {
  const Shape image{2, 6, 21, 23};
  check("pointwise", {image}, [](const auto& x) { return gelu(x[0]); });
  check("broadcast", {image, {6, 1, 1}}, [](const auto& x) { return x[0] * x[1]; }, 2);
  check("mean", {{3, 5, 3001}}, [](const auto& x) { return mean(x[0], {0, 2}); }, 2);
  check("amax", {{3, 5, 3001}}, [](const auto& x) { return amax(x[0], 2); });
  check("var", {image}, [](const auto& x) { return var(x[0], {2, 3}); });
  check("cumsum", {{2, 3, 1001}}, [](const auto& x) { return cumsum(x[0], 2); });
  check("sort", {{2, 3, 301}}, [](const auto& x) { return sort(x[0]).values; });
  check("matmul", {{3, 301, 517}, {517, 35}}, [](const auto& x) { return matmul(x[0], x[1]); });
  check("conv", {image, {10, 6, 3, 2}, {10}},
        [](const auto& x) { return conv2d(x[0], x[1], x[2], {.padding = same_padding}); });
  check("max pool", {image}, [](const auto& x) { return max_pool2d(x[0], 7, {.stride = 1}); });
  check("average pool", {image}, [](const auto& x) { return avg_pool2d(x[0], 7, {.stride = 1}); });
  check("interpolation", {image},
        [](const auto& x) { return interpolate(x[0], {.size = {90, 70}, .mode = Interpolation::bilinear}); });
  check("group norm", {image, {6}, {6}}, [](const auto& x) { return group_norm(x[0], 2, x[1], x[2]); });
  check("layer norm", {{9, 40, 301}, {301}, {301}}, [](const auto& x) { return layer_norm(x[0], {301}, x[1], x[2]); });
  check("batch norm", {image, {6}, {6}},
        [](const auto& x) { return batch_norm(x[0], {}, {}, x[1], x[2], {.training = true}); });
  // These work out their gradients from an output that has been rounded.
  check("softmax", {{2, 1001, 3}}, [](const auto& x) { return softmax(x[0], 1); }, 4);
  check("attention", {{2, 150, 24}, {2, 150, 24}, {2, 150, 24}},
        [](const auto& x) { return scaled_dot_product_attention(x[0], x[1], x[2], {.is_causal = true}); }, 4);
  check("index_select", {{3, 5, 19}}, [](const auto& x) { return index_select(x[0], 1, ids(3001, 5)); });
  check("gather", {{5}}, [](const auto& x) { return gather(x[0], 0, ids(3001, 5)); });
  check("cross entropy", {{40, 301}}, [](const auto& x) { return cross_entropy(x[0], ids(40, 301)); }, 2);
  check("cross entropy of few classes", {{3001, 5}},
        [](const auto& x) { return cross_entropy(x[0], ids(3001, 5)); }, 2);
  check("mse", {image, image}, [](const auto& x) { return mse_loss(x[0], x[1]); }, 2);
}
// clang-format on

TEST_CASE("counts and sums beyond the range of f16 do not overflow on the way to a result within it", "[half]") {
  const Index count = 70000;
  const auto x = full<f16>({count}, 2).requires_grad_();
  const auto scaled = full<f16>({}, 1024);
  const auto gradient = [&](const auto& y) { return static_cast<double>(grad(y, x, scaled)[0].item()) * count / 1024; };
  CHECK(mean(x).item() == 2);
  CHECK(near({gradient(mean(x))}, {1}, 1e-3));
  CHECK(near({gradient(amax(x))}, {1}, 1e-3));
  CHECK(near({gradient(mse_loss(x, zeros_like(x)))}, {4}, 1e-3));
  CHECK(mse_loss(x, zeros_like(x)).item() == 4);
  CHECK(near(values(cross_entropy(zeros<f16>({count, 4}), ids(count, 4))), {std::log(4.0)}, 1e-3));
}

TEST_CASE("f16 distances and searches work where a square would overflow", "[half]") {
  const auto x = tensor<f16>({{0, 0}, {3000, 4000}});
  CHECK(values(cdist(x, x)) == Values{0, 5000, 5000, 0});
  CHECK(values(bucketize(x, x[1])) == Values{0, 0, 0, 1});
  CHECK(values(cummax(x, 0).values) == values(x));
  CHECK(values(median(x, 1).values) == Values{0, 3000});
}

TEST_CASE("nan_to_num gives the largest finite value of each type", "[half]") {
  constexpr float infinity = std::numeric_limits<float>::infinity(), largest = std::numeric_limits<float>::max();
  const auto x = tensor({infinity, -infinity, std::nanf(""), 3});
  CHECK(values(nan_to_num(x)) == Values{largest, -largest, 0, 3});
  CHECK(values(nan_to_num(cast<f16>(x))) == Values{65504, -65504, 0, 3});
  CHECK(values(nan_to_num(cast<bf16>(x))) == Values{3.3895313892515355e38, -3.3895313892515355e38, 0, 3});
}

}  // namespace weft::half_ops_test
