#include <cmath>
#include <tuple>
#include <utility>

#include "gpu/against_cpu.hpp"
#include "support/catch.hpp"
#include "weft/weft.hpp"

namespace weft::test::gpu_norms {

/// `f(x, weight, bias)` and its three gradients.
template <class X, class P>
Values with_gradients(const auto& f, const X& upstream, const X& x, const P& weight, const P& bias) {
  const auto leaves =
      std::tuple(x.detach().requires_grad_(), weight.detach().requires_grad_(), bias.detach().requires_grad_());
  const auto y = std::apply(f, leaves);
  const auto [by_x, by_weight, by_bias] = grad(y, leaves, upstream);
  return all_values(y, by_x, by_weight, by_bias);
}

template <class T>
double norm_error(const auto& f, const DynTensor<T>& upstream, const DynTensor<T>& x, Index parameters) {
  return gpu_error([&](const auto&... tensors) { return with_gradients(f, tensors...); }, upstream, x,
                   randn({parameters}), randn({parameters}));
}

TEMPLATE_TEST_CASE("GroupNorm on a GPU matches the CPU in every pair of layouts, with no layout copy", "[gpu]", float,
                   bf16) {
  manual_seed(1);
  const std::pair<Shape, Index> cases[] = {{{2, 6, 3, 5}, 2},  {{3, 70, 9, 15}, 5}, {{1, 3, 67, 71}, 1},
                                           {{5, 48, 1, 1}, 4}, {{2, 1, 5, 7}, 1},   {{2, 33, 2, 9}, 33},
                                           {{0, 4, 3, 3}, 2},  {{2, 4, 0, 3}, 2}};
  for (const auto& one : cases) {
    for (const int pair : {0, 1, 2, 3}) {
      const Shape& shape = one.first;
      CAPTURE(shape, pair);
      const auto x = normal_values<TestType>(shape, pair / 2 != 0, 3),
                 upstream = normal_values<TestType>(shape, pair % 2 != 0);
      const auto norm = [&](const auto& t, const auto& weight, const auto& bias) {
        return group_norm(t, one.second, weight, bias);
      };
      CHECK(norm_error(norm, upstream, x, shape[1]) < rounding_of<TestType>);

      const auto input = to_gpu(x), gradient = to_gpu(upstream);
      const auto copies = layout_copies();
      const auto found = group_norm_backward(gradient, input, group_norm_forward(input, one.second).stats);
      CHECK(layout_copies() == copies);
      CHECK(found.input.layout() == x.layout());
    }
  }
}

TEST_CASE("BatchNorm on a GPU matches the CPU in every pair of layouts, running statistics included", "[gpu]") {
  manual_seed(2);
  for (const Shape& shape : {Shape{3, 37, 9, 11}, Shape{301, 5, 1, 1}, Shape{2, 3, 41, 43}, Shape{0, 4, 3, 3}}) {
    for (const int pair : {0, 1, 2, 3}) {
      for (const bool training : {true, false}) {
        CAPTURE(shape, pair, training);
        const auto step = [&](const auto& statistics, const auto&... tensors) {
          const auto running = clone(statistics);
          const auto norm = [&](const auto& x, const auto& weight, const auto& bias) {
            return batch_norm(x, select(running, 1, 0), select(running, 1, 1), weight, bias, {.training = training});
          };
          Values result = with_gradients(norm, tensors...);
          for (const double statistic : values(running)) result.push_back(statistic);
          return result;
        };
        CHECK(gpu_error(step, uniform_(empty({shape[1], 2}), 1, 2), normal_values<float>(shape, pair % 2 != 0),
                        normal_values<float>(shape, pair / 2 != 0), randn({shape[1]}),
                        randn({shape[1]})) < rounding_of<float>);
      }
    }
  }
}

TEMPLATE_TEST_CASE("LayerNorm and RMSNorm on a GPU match the CPU for short, long and no rows", "[gpu]", float, f16) {
  manual_seed(3);
  for (const Shape& shape : {Shape{601, 7}, Shape{9, 130}, Shape{2, 2311}, Shape{0, 5}}) {
    CAPTURE(shape);
    const auto both = [&](const auto& x, const auto& weight, const auto& bias) {
      return layer_norm(rms_norm(x, {shape[1]}), {shape[1]}, weight, bias);
    };
    CHECK(norm_error(both, normal_values<TestType>(shape), normal_values<TestType>(shape), shape[1]) <
          4 * rounding_of<TestType>);
  }
}

TEST_CASE("norms on a GPU keep the variance at a large mean, and beside an outlier", "[gpu]") {
  const Values standard{-1.341635, -0.447212, 0.447212, 1.341635};
  const auto row = tensor({10000.0F, 10001.0F, 10002.0F, 10003.0F}, {1, 2, 1, 2});
  CHECK(near(values(layer_norm(to_gpu(row), {2, 1, 2})), standard));
  CHECK(near(values(group_norm(to_gpu(row), 1)), standard));
  CHECK(near(values(group_norm(to_gpu(to_layout<channels_last>(row)), 1)), standard));

  manual_seed(4);
  for (const bool is_channels_last : {false, true}) {
    const auto x = normal_values<float>({2, 4, 50, 50}, is_channels_last, 1e6);
    x[1][0][0][0].fill_(0);
    const auto norm = [](const auto& t, const auto& weight, const auto& bias) {
      return group_norm(t, 2, weight, bias);
    };
    CHECK(norm_error(norm, normal_values<float>(x.shape()), x, 4) < rounding_of<float>);
  }
}

TEST_CASE("on a GPU a constant input has a finite gradient, and bf16 statistics are exact", "[gpu]") {
  const auto norm = [](const auto& x, const auto& weight, const auto& bias) {
    return layer_norm(x, {4}, weight, bias);
  };
  CHECK(near(with_gradients(norm, to_gpu(tensor({1.0F, 0.0F, 0.0F, 0.0F})), to_gpu(zeros({4})), to_gpu(ones({4})),
                            to_gpu(zeros({4}))),
             {0, 0, 0, 0, 237.1708, -79.05694, -79.05694, -79.05694, 0, 0, 0, 0, 1, 0, 0, 0}));

  const auto x = ones<bf16>({1024, 2});
  select(x, 1, 1).fill_(3);
  CHECK(values(group_norm_forward(to_gpu(reshape(x, {1, 2, 32, 32})), 1).stats.moments) == Values{2, 1});
}

TEMPLATE_TEST_CASE("softmax on a GPU matches the CPU along any axis, masked elements included", "[gpu]", float, bf16) {
  manual_seed(5);
  for (const Shape& shape : {Shape{2, 3, 2311}, Shape{37, 9, 35}}) {
    for (const Index axis : {0, 1, 2}) {
      CAPTURE(shape, axis);
      const auto x = normal_values<TestType>(shape, axis == 1, 100);
      x[0][0][0].fill_(-INFINITY);
      const auto both = [&](const auto& t, const auto& upstream) {
        const auto leaf = t.detach().requires_grad_();
        const auto y = softmax(leaf, axis), logarithm = log_softmax(leaf, axis);
        return all_values(y, logarithm, grad(y, leaf, upstream), grad(logarithm, leaf, upstream));
      };
      CHECK(gpu_error(both, x, normal_values<TestType>(shape)) < 2 * rounding_of<TestType>);
    }
  }
}

TEST_CASE("norms refuse tensors on different devices, and leave the running statistics alone", "[gpu]") {
  const auto x = ones({2, 4, 3}), mean = zeros({4}), variance = ones({4});
  CHECK(
      fails_naming("expected one device", [&] { batch_norm(to_gpu(x), mean, variance, {}, {}, {.training = true}); }));
  CHECK(fails_naming("expected one device", [&] { batch_norm(to_gpu(x), to_gpu(mean), variance); }));
  CHECK(values(mean) == Values(4, 0));
  CHECK(fails_naming("group_norm_backward: got tensors on",
                     [&] { group_norm_backward(x, to_gpu(x), group_norm_forward(x, 2).stats); }));
}

}  // namespace weft::test::gpu_norms
