#pragma once

#include <concepts>
#include <string_view>
#include <tuple>

#include "weft/cpu/norm/batch_norm.hpp"
#include "weft/ops/norm_formula.hpp"
#include "weft/ops/norm_operands.hpp"
#include "weft/ops/running_statistics.hpp"

namespace weft {

struct BatchNormOptions {
  /// Whether to normalise by the batch's own statistics, and move the running ones towards them.
  bool training = false;
  /// The batch's share in that update.
  double momentum = 0.1;
  double eps = detail::default_norm_eps;
};

namespace detail {

/// The last operand has the moments to normalise by. If it is undefined, they are the batch's own.
struct BatchNorm {
  static constexpr std::string_view name = "batch_norm";
  static constexpr bool layout_sensitive = true;
  static constexpr bool auxiliary_outputs = true;
  static constexpr Saves saves = Saves::inputs_and_auxiliary;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  double eps;

  template <class T, DenseLayout Layout>
  Normalised<T, Layout> forward(const Tensor<T, Layout>& x, const DynTensor<Compute<T>>& weight,
                                const DynTensor<Compute<T>>& bias, const DynTensor<double>& fixed) const {
    const NormSizes sizes = channel_sizes(name, x.shape());
    const ForwardCall<T> call(x, weight, bias, eps, {sizes.channels, 2});
    if (fixed.defined()) copy_elements(body(call.moments), body(fixed));
    const auto& kernels = kernels_for<T, Layout, norms::no_gradient>(sizes);
    if (call.device().is_cuda())
      gpu::table<gpu::Norms>().channel_norm(channel_norm_like(kernels, sizes, 0, fixed.defined()), call.gpu_job());
    if (call.device().is_cpu()) norms::batch_norm_forward(kernels, sizes, fixed.defined(), call.job());
    return call.template result<Layout>();
  }

  template <class T, DenseLayout GradLayout, DenseLayout Layout>
  void backward(InputGrads& result, const Tensor<T, GradLayout>& grad, const Tensor<T, Layout>& x,
                const DynTensor<Compute<T>>& weight, const DynTensor<Compute<T>>& /*bias*/,
                const DynTensor<double>& fixed, const Normalised<T, Layout>& output) const {
    const NormGradientMask mask = needed_gradients(result);
    if (is_differentiating()) return set_gradients(result, gradients_by_ops<T>(grad, x, weight, fixed, mask));
    const NormSizes sizes = channel_sizes(name, x.shape());
    const BackwardCall<T> call(grad, x, weight, eps, std::get<1>(output), {sizes.channels}, mask);
    const auto& pair = kernels_for<T, Layout, GradLayout>(sizes);
    if (call.device().is_cuda())
      gpu::table<gpu::Norms>().channel_norm_backward(channel_norm_like(pair, sizes, 0, fixed.defined()),
                                                     call.gpu_job());
    if (call.device().is_cpu()) norms::batch_norm_backward(pair, sizes, fixed.defined(), call.job());
    set_gradients(result, call.gradients);
  }

 private:
  /// With one position both layouts are the same bytes, and only the channels-last kernels fill their vectors.
  template <class T, class Layout, class GradLayout>
  static const norms::TileKernels<T>& kernels_for(const NormSizes& sizes) {
    using Agreeing = std::conditional_t<norms::has_gradient<GradLayout>, channels_last, GradLayout>;
    return sizes.positions == 1 ? norms::tile_kernels<T, channels_last, Agreeing>
                                : norms::tile_kernels<T, Layout, GradLayout>;
  }

  template <class T>
  [[gnu::noinline]] NormGradients<T, any_layout> gradients_by_ops(const DynTensor<T>& grad, const DynTensor<T>& x,
                                                                  const DynTensor<Compute<T>>& weight,
                                                                  const DynTensor<double>& fixed,
                                                                  NormGradientMask mask) const {
    using C = Compute<T>;
    const Shape pooled = with_ones(x.shape(), 2, x.rank()).with(0, 1);
    const NormSets sets{pooled, pooled, {x.size(1)}};
    if (!fixed.defined()) return norm_gradients_by_ops(sets, grad, x, weight, eps, mask);
    const OnDevice beside(x.device());
    const DynTensor<C> shift = fresh<C>(pooled), scale = fresh<C>(pooled);
    const DynTensor<double> moments = packed(fixed);
    if (x.device().is_cuda())
      gpu::table<gpu::Norms>().shift_and_scale(gpu_view(moments), eps, gpu_view(shift), gpu_view(scale));
    for (Index channel = 0; x.device().is_cpu() && channel < pooled[1]; ++channel) {
      shift.data()[channel] = static_cast<C>(-moments_data(moments)[channel].mean);
      scale.data()[channel] = static_cast<C>(moments_data(moments)[channel].inverse_deviation(eps));
    }
    const NormFormula<C> formula(sets, x.shape());
    return narrowed<T>(formula.gradients(widened(grad), (widened(x) + shift) * scale, scale, weight, mask, true));
  }
};

template <class T, class Layout, class Weight, class Bias, class Moments>
auto call_batch_norm(const BatchNorm& norm, const Tensor<T, Layout>& x, const Weight& weight, const Bias& bias,
                     const Moments& fixed) {
  require_floating<T>();
  return visit_dense(x, [&]<class Dense>(const Tensor<T, Dense>& input) {
    return dispatch<Normalised<T, DenseOf<Dense>>>(norm, input, norm_parameter<T>(weight), norm_parameter<T>(bias),
                                                   fixed);
  });
}

}  // namespace detail

/// Normalises each channel of `x`, which is (N, C, ...) and keeps its layout, and then scales and shifts it. The other
/// tensors are (C), or `{}` for none. In training the batch's statistics are used, and the running ones are updated in
/// place unless the batch is empty. Otherwise the running ones are used.
template <Element T, LayoutPolicy Layout, TensorLike Mean = detail::Absent<T>, TensorLike Variance = detail::Absent<T>,
          TensorLike Weight = detail::Absent<T>, TensorLike Bias = detail::Absent<T>>
detail::ResultOf<T, detail::DenseOf<Layout>, Weight, Bias, Mean, Variance> batch_norm(
    const Tensor<T, Layout>& x, const Mean& running_mean, const Variance& running_var, const Weight& weight = {},
    const Bias& bias = {}, const BatchNormOptions& options = {}) {
  constexpr std::string_view op = "batch_norm";
  const auto [samples, channels, positions] = detail::channel_sizes(op, x.shape());
  const detail::RunningStatistics running{running_mean, running_var};
  running.check(op, x.shape(), options.training, samples * positions, options.momentum);
  detail::check_norm_arguments(op, weight, bias, {channels}, options.eps, "Pass one value per channel of 'x'.");
  decltype(detail::running_moments(running_mean, running_var)) fixed;
  if (!options.training) fixed = detail::running_moments(running_mean, running_var);
  const auto result = detail::call_batch_norm({options.eps}, x, weight, bias, fixed);
  if (options.training) {
    detail::update_running(op, running_mean, running_var, std::get<1>(result), samples * positions, options.momentum);
  }
  return std::get<0>(result);
}

}  // namespace weft
