#pragma once

#include <string_view>
#include <tuple>

#include "weft/cpu/norm/fused_group_norm.hpp"
#include "weft/ops/activations.hpp"
#include "weft/ops/exponential.hpp"
#include "weft/ops/group_norm.hpp"

// silu(group_norm(x, weight, bias) * scale + shift) as one op, for the CPU. `x` is dense and has elements. The other
// operands may be undefined. `scale` and `shift` broadcast to `x`, and vary along its first two axes at most.
namespace weft::detail::graphs {

template <class T>
norms::PerChannel<T> per_channel(const DynTensor<T>& values, const Shape& shape) {
  if (!values.defined()) return {};
  const Strides strides = broadcast_strides("fused_group_norm", values.shape(), values.strides(), shape);
  return {values.data(), strides[0], strides[1]};
}

template <class T>
[[gnu::noinline]] norms::FusedNorm<T> fused_norm_job(const GroupNorm& norm, bool activates, const DynTensor<T>& x,
                                                     const Absent<T>& weight, const Absent<T>& bias,
                                                     const DynTensor<T>& scale, const DynTensor<T>& shift) {
  const NormSizes sizes = channel_sizes(GroupNorm::name, x.shape());
  const Shape matrix{sizes.samples, sizes.channels};
  return {sizes,
          norm.groups,
          norm.eps,
          x.data(),
          x.layout() == LayoutKind::channels_last,
          activates,
          per_channel(weight, matrix),
          per_channel(bias, matrix),
          per_channel(scale, x.shape()),
          per_channel(shift, x.shape())};
}

/// The gradients of the five operands. Those of `scale` and `shift` have a value for each sample and channel.
template <class T>
struct FusedGroupNormGradient {
  static constexpr std::string_view name = "fused_group_norm_backward";
  static constexpr bool differentiable = false;
  static constexpr bool runs_on_meta = true;

  using C = Compute<T>;
  using Gradients = std::tuple<DynTensor<T>, DynTensor<C>, DynTensor<C>, DynTensor<C>, DynTensor<C>>;

  GroupNorm norm;
  bool activates;

  Gradients forward(const DynTensor<T>& grad, const DynTensor<T>& x, const DynTensor<C>& weight,
                    const DynTensor<C>& bias, const DynTensor<T>& scale, const DynTensor<T>& shift,
                    const DynTensor<double>& moments) const {
    const Shape channels{x.size(1)}, pooled = with_ones(x.shape(), 2, x.rank());
    Gradients found{fresh<T>(x.shape(), x.layout()), fresh<C>(channels), fresh<C>(channels), fresh<C>(pooled),
                    fresh<C>(pooled)};
    if (!modes.device.is_cpu()) return found;
    const auto& [of_x, of_weight, of_bias, of_scale, of_shift] = found;
    norms::fused_group_norm_backward<T, Silu>(
        fused_norm_job(norm, activates, x, weight, bias, scale, shift), grad.data(),
        grad.layout() == LayoutKind::channels_last, moments_data(moments),
        {of_x.data(), of_weight.data(), of_bias.data(), of_scale.data(), of_shift.data()});
    return found;
  }
};

template <class T>
struct FusedGroupNorm {
  static constexpr std::string_view name = "fused_group_norm";
  static constexpr bool auxiliary_outputs = true;
  static constexpr Saves saves = Saves::inputs_and_auxiliary;
  static constexpr bool runs_on_meta = true;

  using C = Compute<T>;
  using Gradients = typename FusedGroupNormGradient<T>::Gradients;
  /// The result, the moments and a copy of `shift`. A sum saves nothing, so the program is free to change `shift`.
  using Outputs = std::tuple<DynTensor<T>, DynTensor<double>, DynTensor<T>>;

  GroupNorm norm;
  bool activates;

  static const OpTable& table() {
    return op_table<FusedGroupNorm, Outputs, DynTensor<T>, DynTensor<C>, DynTensor<C>, DynTensor<T>, DynTensor<T>>;
  }

  Outputs forward(const DynTensor<T>& x, const DynTensor<C>& weight, const DynTensor<C>& bias,
                  const DynTensor<T>& scale, const DynTensor<T>& shift) const {
    const DynTensor<T> y = fresh<T>(x.shape(), x.layout());
    const DynTensor<double> moments = fresh<double>({x.size(0), norm.groups, 2});
    if (modes.device.is_cpu()) {
      norms::fused_group_norm_forward<T, Silu>(fused_norm_job(norm, activates, x, weight, bias, scale, shift), y.data(),
                                               moments_data(moments));
    }
    return {y, moments, shift.defined() ? DynTensor<T>(dense_copy(body(shift), LayoutKind::contiguous)) : shift};
  }

  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& x, const DynTensor<C>& weight,
                const DynTensor<C>& bias, const DynTensor<T>& scale, const DynTensor<T>& shift,
                const Outputs& outputs) const {
    const auto [of_x, of_weight, of_bias, of_scale, of_shift] =
        is_differentiating() ? gradients_by_ops(grad, x, weight, bias, scale, shift)
                             : dispatch<Gradients>(FusedGroupNormGradient<T>{norm, activates}, grad, x, weight, bias,
                                                   scale, shift, std::get<1>(outputs));
    result.set(0, of_x);
    result.set(1, of_weight);
    result.set(2, of_bias);
    if (result.needs(3)) result.set(3, narrow(sum_to_size(of_scale, result.shape(3))));
    if (result.needs(4)) result.set(4, narrow(sum_to_size(of_shift, result.shape(4))));
  }

  /// Those of `scale` and `shift` are yet to be summed.
  [[gnu::noinline, gnu::cold]] Gradients gradients_by_ops(const DynTensor<T>& grad, const DynTensor<T>& x,
                                                          const DynTensor<C>& weight, const DynTensor<C>& bias,
                                                          const DynTensor<T>& scale, const DynTensor<T>& shift) const {
    using X = DynTensor<C>;
    if constexpr (Half<T>) {
      const auto wide = [](const DynTensor<T>& given) { return given.defined() ? widened(given) : X(); };
      const auto [of_x, of_weight, of_bias, of_scale, of_shift] = FusedGroupNorm<C>{norm, activates}.gradients_by_ops(
          wide(grad), wide(x), weight, bias, wide(scale), wide(shift));
      return {narrow(of_x), of_weight, of_bias, of_scale, of_shift};
    } else {
      const auto normalised = [&](const X& factor, const X& term) -> X {
        return std::get<0>(dispatch<Outputs>(FusedGroupNorm{norm, false}, x, weight, bias, factor, term));
      };
      const X inner = activates ? X(Silu::backward(grad, normalised(scale, shift))) : grad;
      const NormGradients<C, any_layout> found =
          norm_gradients_by_ops<C>(norm.sets(x.shape()), scale.defined() ? X(inner * scale) : inner, x, weight,
                                   norm.eps, {true, weight.defined(), bias.defined()});
      return {found.input, found.weight, found.bias, scale.defined() ? X(inner * normalised({}, {})) : X(), inner};
    }
  }

  static DynTensor<T> narrow(const DynTensor<C>& gradient) {
    if constexpr (Half<T>) {
      return cast<T>(gradient);
    } else {
      return gradient;
    }
  }
};

}  // namespace weft::detail::graphs
