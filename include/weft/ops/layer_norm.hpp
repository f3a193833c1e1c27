#pragma once

#include <concepts>
#include <limits>
#include <string_view>
#include <tuple>

#include "weft/cpu/norm/layer_norm.hpp"
#include "weft/ops/norm_formula.hpp"
#include "weft/ops/norm_operands.hpp"

namespace weft {
namespace detail {

/// Normalises over the last `axes` axes. Without `centered`, it is RMS normalisation.
template <bool centered>
struct LayerNorm {
  static constexpr std::string_view name = centered ? "layer_norm" : "rms_norm";
  static constexpr bool contiguous_operands = true;
  static constexpr bool auxiliary_outputs = true;
  static constexpr Saves saves = Saves::inputs_and_auxiliary;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  int axes;
  double eps;

  template <class T>
  Normalised<T, contiguous> forward(const Tensor<T>& x, const Tensor<Compute<T>>& weight,
                                    const Tensor<Compute<T>>& bias) const {
    const RowNorm norm = rows(x.shape());
    const ForwardCall<T> call(x, weight, bias, eps, {norm.rows, 2});
    if (call.device().is_cuda()) gpu::table<gpu::Norms>().row_norm(norm, call.gpu_job());
    if (call.device().is_cpu()) norms::layer_norm_forward(norm, call.job());
    return call.template result<contiguous>();
  }

  template <class T>
  void backward(InputGrads& result, const Tensor<T>& grad, const Tensor<T>& x, const Tensor<Compute<T>>& weight,
                const Tensor<Compute<T>>& /*bias*/, const Normalised<T, contiguous>& output) const {
    const NormSets sets = this->sets(x.shape());
    const NormGradientMask mask = needed_gradients(result);
    if (is_differentiating()) return set_gradients(result, norm_gradients_by_ops<T>(sets, grad, x, weight, eps, mask));
    const BackwardCall<T> call(grad, x, weight, eps, std::get<1>(output), sets.parameter, mask);
    if (call.device().is_cuda()) gpu::table<gpu::Norms>().row_norm_backward(rows(x.shape()), call.gpu_job());
    if (call.device().is_cpu()) norms::layer_norm_backward(rows(x.shape()), call.job());
    set_gradients(result, call.gradients);
  }

  RowNorm rows(const Shape& shape) const {
    const int first = shape.rank() - axes;
    return {shape.product(0, first), shape.product(first, shape.rank()), centered};
  }

  [[gnu::noinline]] NormSets sets(const Shape& shape) const {
    const int first = shape.rank() - axes;
    return {with_ones(shape, first, shape.rank()), with_ones(shape, 0, first), shape.slice(first, shape.rank()), 1,
            centered};
  }
};

[[gnu::noinline]] inline void check_normalized_shape(std::string_view op, const Shape& shape, const Shape& normalized) {
  const int first = shape.rank() - normalized.rank();
  if (normalized.empty() || first < 0 || shape.slice(first, shape.rank()) != normalized) {
    fail(op, {"'normalized_shape' is ", normalized, ", expected the last one or more sizes of 'x', which has shape ",
              shape, "."});
  }
}

template <bool centered, class T, class Layout, class Weight, class Bias>
auto call_layer_norm(const Tensor<T, Layout>& x, const Shape& normalized_shape, const Weight& weight, const Bias& bias,
                     double eps) {
  require_floating<T>();
  using Norm = LayerNorm<centered>;
  check_normalized_shape(Norm::name, x.shape(), normalized_shape);
  check_norm_arguments(Norm::name, weight, bias, normalized_shape, eps);
  const auto result = dispatch<Normalised<T, contiguous>>(Norm{normalized_shape.rank(), eps}, x,
                                                          norm_parameter<T>(weight), norm_parameter<T>(bias));
  return ResultOf<T, DenseOf<Layout>, Weight, Bias>(to_dense(std::get<0>(result), kind(x)));
}

}  // namespace detail

/// Normalises over the last axes of `x`, whose sizes are `normalized_shape`, to mean 0 and variance 1, and then scales
/// and shifts. `weight` and `bias` have that shape, or are `{}` for none. A channels-last `x` keeps its layout, at the
/// price of a copy each way.
template <Element T, LayoutPolicy Layout, TensorLike Weight = detail::Absent<T>, TensorLike Bias = detail::Absent<T>>
detail::ResultOf<T, detail::DenseOf<Layout>, Weight, Bias> layer_norm(const Tensor<T, Layout>& x,
                                                                      const Shape& normalized_shape,
                                                                      const Weight& weight = {}, const Bias& bias = {},
                                                                      double eps = detail::default_norm_eps) {
  return detail::call_layer_norm<true>(x, normalized_shape, weight, bias, eps);
}

template <Element T, LayoutPolicy Layout>
Tensor<T, detail::DenseOf<Layout>> layer_norm(const Tensor<T, Layout>& x, const Shape& normalized_shape,
                                              std::floating_point auto eps) {
  return layer_norm(x, normalized_shape, {}, {}, eps);
}

/// x / sqrt(mean(x^2) + eps) * weight, over the last axes as in layer_norm.
template <Element T, LayoutPolicy Layout, TensorLike Weight = detail::Absent<T>>
detail::ResultOf<T, detail::DenseOf<Layout>, Weight> rms_norm(
    const Tensor<T, Layout>& x, const Shape& normalized_shape, const Weight& weight = {},
    double eps = std::numeric_limits<detail::Compute<T>>::epsilon()) {
  return detail::call_layer_norm<false>(x, normalized_shape, weight, detail::Absent<T>(), eps);
}

template <Element T, LayoutPolicy Layout>
Tensor<T, detail::DenseOf<Layout>> rms_norm(const Tensor<T, Layout>& x, const Shape& normalized_shape,
                                            std::floating_point auto eps) {
  return rms_norm(x, normalized_shape, {}, eps);
}

}  // namespace weft
