#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "weft/core/per_axis.hpp"
#include "weft/ops/pool_windows.hpp"

// Pools take (batch, channels, spatial...) or (channels, spatial...), and keep the layout of their input.
namespace weft {

template <int rank>
struct MaxPoolOptions {
  /// A stride of 0 stands for the kernel's size.
  PerAxis<rank> stride = 0, padding = 0, dilation = 1;
  /// Keeps a last window that hangs over the end, if it starts within the input.
  bool ceil_mode = false;
};

template <int rank>
struct AvgPoolOptions {
  /// A stride of 0 stands for the kernel's size.
  PerAxis<rank> stride = 0, padding = 0;
  bool ceil_mode = false;
  /// Whether the padding's zeros count towards the mean.
  bool count_include_pad = true;
  /// What to divide each window's sum by instead.
  std::optional<Index> divisor_override = {};
};

namespace detail {

template <bool with_indices, class T, class L>
auto call_max_pool(const Tensor<T, L>& x, const PoolWindows& windows, const Shape& sizes) {
  require_floating<T>();
  const MaxPool op{windows, sizes, dense_kind(kind(x)), with_indices || is_differentiated(x)};
  const auto [values, indices] = dispatch<MaxPool::Outputs<T>>(op, x);
  if constexpr (with_indices) {
    return std::tuple(Tensor<T, DenseOf<L>>(values), Tensor<i64, DenseOf<L>>(indices));
  } else {
    return Tensor<T, DenseOf<L>>(values);
  }
}

template <bool with_indices, int rank, class T, class L>
auto max_pool(std::string_view op, const Tensor<T, L>& x, PerAxis<rank> kernel, const MaxPoolOptions<rank>& options) {
  PoolWindows windows{kernel.to_shape(), options.stride.to_shape(), options.padding.to_shape(),
                      options.dilation.to_shape()};
  const Shape sizes = pooled_sizes(op, x.shape(), windows, options.ceil_mode);
  return call_max_pool<with_indices>(x, windows, sizes);
}

template <bool with_indices, class T, class L>
auto adaptive_max_pool(std::string_view op, const Tensor<T, L>& x, const Shape& output_size) {
  return call_max_pool<with_indices>(x, {}, adaptive_sizes(op, x.shape(), output_size));
}

template <int rank, class T, class L>
auto avg_pool(std::string_view op, const Tensor<T, L>& x, PerAxis<rank> kernel, const AvgPoolOptions<rank>& options) {
  if (options.divisor_override == 0) fail(op, {"'divisor_override' is 0, expected any other number."});
  PoolWindows windows{kernel.to_shape(), options.stride.to_shape(), options.padding.to_shape(), Shape::filled(rank, 1)};
  const Shape sizes = pooled_sizes(op, x.shape(), windows, options.ceil_mode);
  return resample(AvgPool{windows, options.count_include_pad, options.divisor_override.value_or(0)}, x, sizes);
}

template <class T, class L>
auto adaptive_avg_pool(std::string_view op, const Tensor<T, L>& x, const Shape& output_size) {
  return resample(AvgPool{}, x, adaptive_sizes(op, x.shape(), output_size));
}

}  // namespace detail

/// The largest value in each window, or NaN if it has one: `max_pool2d(x, 3, {.stride = 2, .padding = 1})`.
auto max_pool1d(const TensorLike auto& x, PerAxis<1> kernel_size, const MaxPoolOptions<1>& options = {}) {
  return detail::max_pool<false>("max_pool1d", x, kernel_size, options);
}
auto max_pool2d(const TensorLike auto& x, PerAxis<2> kernel_size, const MaxPoolOptions<2>& options = {}) {
  return detail::max_pool<false>("max_pool2d", x, kernel_size, options);
}
auto max_pool3d(const TensorLike auto& x, PerAxis<3> kernel_size, const MaxPoolOptions<3>& options = {}) {
  return detail::max_pool<false>("max_pool3d", x, kernel_size, options);
}

/// A tuple of the same, and of where each value lies in its channel, counted in row-major order.
auto max_pool1d_with_indices(const TensorLike auto& x, PerAxis<1> kernel_size, const MaxPoolOptions<1>& options = {}) {
  return detail::max_pool<true>("max_pool1d", x, kernel_size, options);
}
auto max_pool2d_with_indices(const TensorLike auto& x, PerAxis<2> kernel_size, const MaxPoolOptions<2>& options = {}) {
  return detail::max_pool<true>("max_pool2d", x, kernel_size, options);
}
auto max_pool3d_with_indices(const TensorLike auto& x, PerAxis<3> kernel_size, const MaxPoolOptions<3>& options = {}) {
  return detail::max_pool<true>("max_pool3d", x, kernel_size, options);
}

/// The mean of each window.
auto avg_pool1d(const TensorLike auto& x, PerAxis<1> kernel_size, const AvgPoolOptions<1>& options = {}) {
  return detail::avg_pool("avg_pool1d", x, kernel_size, options);
}
auto avg_pool2d(const TensorLike auto& x, PerAxis<2> kernel_size, const AvgPoolOptions<2>& options = {}) {
  return detail::avg_pool("avg_pool2d", x, kernel_size, options);
}
auto avg_pool3d(const TensorLike auto& x, PerAxis<3> kernel_size, const AvgPoolOptions<3>& options = {}) {
  return detail::avg_pool("avg_pool3d", x, kernel_size, options);
}

/// The adaptive pools choose windows that cover the input evenly and give `output_size`.
auto adaptive_avg_pool1d(const TensorLike auto& x, PerAxis<1> output_size) {
  return detail::adaptive_avg_pool("adaptive_avg_pool1d", x, output_size.to_shape());
}
auto adaptive_avg_pool2d(const TensorLike auto& x, PerAxis<2> output_size) {
  return detail::adaptive_avg_pool("adaptive_avg_pool2d", x, output_size.to_shape());
}
auto adaptive_avg_pool3d(const TensorLike auto& x, PerAxis<3> output_size) {
  return detail::adaptive_avg_pool("adaptive_avg_pool3d", x, output_size.to_shape());
}

auto adaptive_max_pool1d(const TensorLike auto& x, PerAxis<1> output_size) {
  return detail::adaptive_max_pool<false>("adaptive_max_pool1d", x, output_size.to_shape());
}
auto adaptive_max_pool2d(const TensorLike auto& x, PerAxis<2> output_size) {
  return detail::adaptive_max_pool<false>("adaptive_max_pool2d", x, output_size.to_shape());
}
auto adaptive_max_pool3d(const TensorLike auto& x, PerAxis<3> output_size) {
  return detail::adaptive_max_pool<false>("adaptive_max_pool3d", x, output_size.to_shape());
}

auto adaptive_max_pool1d_with_indices(const TensorLike auto& x, PerAxis<1> output_size) {
  return detail::adaptive_max_pool<true>("adaptive_max_pool1d", x, output_size.to_shape());
}
auto adaptive_max_pool2d_with_indices(const TensorLike auto& x, PerAxis<2> output_size) {
  return detail::adaptive_max_pool<true>("adaptive_max_pool2d", x, output_size.to_shape());
}
auto adaptive_max_pool3d_with_indices(const TensorLike auto& x, PerAxis<3> output_size) {
  return detail::adaptive_max_pool<true>("adaptive_max_pool3d", x, output_size.to_shape());
}

}  // namespace weft
