#pragma once

#include <cstdint>
#include <numbers>
#include <string_view>
#include <utility>

#include "weft/core/checks.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/random.hpp"
#include "weft/ops/ranges.hpp"
#include "weft/tensor/parameter.hpp"

// Each initialiser overwrites a tensor, even one that requires grad, and returns it.
namespace weft {
namespace nn::init {

enum class Nonlinearity : std::uint8_t { linear, sigmoid, tanh, relu, leaky_relu, selu };
enum class Fan : std::uint8_t { in, out };

struct KaimingOptions {
  /// The negative slope of leaky_relu.
  double a = 0;
  /// `in` keeps the variance of the forward pass, and `out` that of the backward pass.
  Fan mode = Fan::in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};

/// The factor on a weight's deviation that makes up for `nonlinearity`.
inline double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01) {
  if (nonlinearity == Nonlinearity::leaky_relu) return __builtin_sqrt(2 / (1 + negative_slope * negative_slope));
  if (nonlinearity == Nonlinearity::relu) return std::numbers::sqrt2;
  if (nonlinearity == Nonlinearity::tanh) return 5.0 / 3;
  return nonlinearity == Nonlinearity::selu ? 0.75 : 1;
}

}  // namespace nn::init

namespace detail {

/// How many inputs an output has, or the reverse, for a weight (out, in, kernel...). At least 1.
inline double fan(std::string_view op, const Shape& shape, nn::init::Fan mode) {
  if (shape.rank() < 2) fail(op, {"'x' has shape ", shape, ", expected a weight with at least 2 axes."});
  return static_cast<double>(larger(shape[mode == nn::init::Fan::in ? 1 : 0] * shape.product(2, shape.rank()), 1));
}

inline double xavier_deviation(std::string_view op, const Shape& shape, double gain) {
  return gain * __builtin_sqrt(2 / (fan(op, shape, nn::init::Fan::in) + fan(op, shape, nn::init::Fan::out)));
}

inline double kaiming_deviation(std::string_view op, const Shape& shape, const nn::init::KaimingOptions& options) {
  return calculate_gain(options.nonlinearity, options.a) / __builtin_sqrt(fan(op, shape, options.mode));
}

/// The z at which the normal distribution function is `p`, for p in (0, 1).
inline double normal_quantile(double p) {
  if (p > 0.5) return -normal_quantile(1 - p);
  // Newton's method on the logarithm, which is concave, so the steps close in from below.
  double z = -__builtin_sqrt(-2 * __builtin_log(p));
  for (double step = 1; step > 1e-9; z += step) {
    const double below = __builtin_erfc(-z / std::numbers::sqrt2) / 2;
    const double density = __builtin_exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    step = __builtin_log(p / below) * below / density;
  }
  return z;
}

/// Makes `count` vectors of `length` orthonormal, by Gram-Schmidt. A second round removes what rounding left.
inline void orthonormalise(double* vectors, Index count, Index length, Index vector_stride, Index stride) {
  for (Index k = 0; k < count; ++k) {
    double* const next = vectors + k * vector_stride;
    const auto dot_with = [&](const double* other) {
      double total = 0;
      for (Index at = 0; at < length; ++at) total += next[at * stride] * other[at * stride];
      return total;
    };
    for (Index turn = 0; turn < 2 * k; ++turn) {
      const double* const earlier = vectors + turn % k * vector_stride;
      const double overlap = dot_with(earlier);
      for (Index at = 0; at < length; ++at) next[at * stride] -= overlap * earlier[at * stride];
    }
    const double norm = __builtin_sqrt(dot_with(next));
    for (Index at = 0; at < length; ++at) next[at * stride] /= norm;
  }
}

/// PyTorch's default for the weights and biases of linear maps is uniform within this.
inline double uniform_bound(Index fan_in) { return fan_in == 0 ? 0 : 1 / __builtin_sqrt(static_cast<double>(fan_in)); }

template <class P>
[[gnu::noinline]] Parameter<P> uniform_parameter(const Shape& shape, Index fan_in) {
  const double bound = uniform_bound(fan_in);
  Tensor<ElementOf<P>> value = uniform_(empty<ElementOf<P>>(shape), -bound, bound);
  return Parameter<P>(std::move(value));
}

/// Absent unless `wanted`.
template <class P>
[[gnu::noinline]] Parameter<P> constant_parameter(bool wanted, const Shape& shape, double value) {
  if (!wanted) return {};
  return Parameter<P>(full<ElementOf<P>>(shape, value));
}

// For reset_parameters(): the same values again, for those of the tensors that are not absent.

template <class... X>
void reset_uniform(Index fan_in, const X&... tensors) {
  const NoGrad unrecorded;
  const double bound = uniform_bound(fan_in);
  ((tensors.defined() ? void(uniform_(tensors, -bound, bound)) : void()), ...);
}

template <class Number, class... X>
void reset_constant(Number value, const X&... tensors) {
  const NoGrad unrecorded;
  ((tensors.defined() ? void(tensors.fill_(value)) : void()), ...);
}

}  // namespace detail

namespace nn::init {

auto constant_(const TensorLike auto& x, double value) {
  const NoGrad unrecorded;
  return x.fill_(value);
}
auto zeros_(const TensorLike auto& x) { return init::constant_(x, 0); }
auto ones_(const TensorLike auto& x) { return init::constant_(x, 1); }

template <Floating T, LayoutPolicy Layout>
Tensor<T, Layout> uniform_(const Tensor<T, Layout>& x, double low = 0, double high = 1,
                           Generator& generator = default_generator()) {
  const NoGrad unrecorded;
  return weft::uniform_(x, low, high, generator);
}

template <Floating T, LayoutPolicy Layout>
Tensor<T, Layout> normal_(const Tensor<T, Layout>& x, double mean = 0, double deviation = 1,
                          Generator& generator = default_generator()) {
  const NoGrad unrecorded;
  return weft::normal_(x, mean, deviation, generator);
}

/// Normal, but only within [low, high]. The bounds are values, not multiples of the deviation.
template <Floating T, LayoutPolicy Layout>
Tensor<T, Layout> trunc_normal_(const Tensor<T, Layout>& x, double mean = 0, double deviation = 1, double low = -2,
                                double high = 2, Generator& generator = default_generator()) {
  // The lower tail keeps its precision, so a range above the mean is mirrored.
  const double signed_deviation = low > mean ? -deviation : deviation;
  const auto share_below = [&](double value) {
    return __builtin_erfc((mean - value) / signed_deviation / std::numbers::sqrt2) / 2;
  };
  const double first = share_below(low), last = share_below(high);
  if (!(deviation > 0 && low < high && __builtin_fabs(last - first) > 1e-280)) {
    detail::fail("trunc_normal_", {"got 'mean' ", mean, ", 'deviation' ", deviation, " and the range [", low, ", ",
                                   high, "], expected a deviation above 0 and a range that the distribution reaches."});
  }
  if (x.device().is_meta()) return x;
  const OnDevice host(Device::cpu());
  const Tensor<double> values = rand<double>(x.shape(), generator);
  double* const value = values.data();
  parallel_for(values.numel(), 256, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      const double share = __builtin_fmin(__builtin_fmax(first + value[k] * (last - first), 1e-300), 1 - 0x1p-53);
      value[k] = __builtin_fmin(__builtin_fmax(mean + signed_deviation * detail::normal_quantile(share), low), high);
    }
  });
  const NoGrad unrecorded;
  return x.copy_(cast<T>(values));
}

auto xavier_uniform_(const TensorLike auto& x, double gain = 1, Generator& generator = default_generator()) {
  const double bound = std::numbers::sqrt3 * detail::xavier_deviation("xavier_uniform_", x.shape(), gain);
  return init::uniform_(x, -bound, bound, generator);
}

auto xavier_normal_(const TensorLike auto& x, double gain = 1, Generator& generator = default_generator()) {
  return init::normal_(x, 0, detail::xavier_deviation("xavier_normal_", x.shape(), gain), generator);
}

auto kaiming_uniform_(const TensorLike auto& x, const KaimingOptions& options = {},
                      Generator& generator = default_generator()) {
  const double bound = std::numbers::sqrt3 * detail::kaiming_deviation("kaiming_uniform_", x.shape(), options);
  return init::uniform_(x, -bound, bound, generator);
}

auto kaiming_normal_(const TensorLike auto& x, const KaimingOptions& options = {},
                     Generator& generator = default_generator()) {
  return init::normal_(x, 0, detail::kaiming_deviation("kaiming_normal_", x.shape(), options), generator);
}

/// Orthonormal rows, or columns if those are fewer, times `gain`. Axes after the first count as one.
template <Floating T, LayoutPolicy Layout>
Tensor<T, Layout> orthogonal_(const Tensor<T, Layout>& x, double gain = 1, Generator& generator = default_generator()) {
  detail::fan("orthogonal_", x.shape(), Fan::in);
  if (x.device().is_meta()) return x;
  const OnDevice host(Device::cpu());
  const Index rows = x.size(0), columns = x.shape().product(1, x.rank());
  const Tensor<double> values = randn<double>(x.shape(), generator);
  double* const value = values.data();
  if (rows <= columns) {
    detail::orthonormalise(value, rows, columns, columns, 1);
  } else {
    detail::orthonormalise(value, columns, rows, 1, columns);
  }
  for (Index k = 0; k < rows * columns; ++k) value[k] *= gain;
  const NoGrad unrecorded;
  return x.copy_(cast<T>(values));
}

/// Ones on the diagonal of a matrix, and zeros elsewhere.
template <Element T, LayoutPolicy Layout>
Tensor<T, Layout> eye_(const Tensor<T, Layout>& x) {
  if (x.rank() != 2) detail::fail("eye_", {"'x' has shape ", x.shape(), ", expected a matrix."});
  const OnDevice beside(x.device());
  const NoGrad unrecorded;
  return x.copy_(eye<T>(x.size(0), x.size(1)));
}

}  // namespace nn::init
}  // namespace weft
