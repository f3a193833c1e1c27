#pragma once

#include <concepts>
#include <string_view>
#include <tuple>

#include "weft/cpu/norm/group_norm.hpp"
#include "weft/ops/norm_formula.hpp"
#include "weft/ops/norm_operands.hpp"

namespace weft {
namespace detail {

struct GroupNorm {
  static constexpr std::string_view name = "group_norm";
  static constexpr bool layout_sensitive = true;
  static constexpr bool auxiliary_outputs = true;
  static constexpr Saves saves = Saves::inputs_and_auxiliary;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Index groups;
  double eps;

  template <class T, DenseLayout Layout>
  Normalised<T, Layout> forward(const Tensor<T, Layout>& x, const DynTensor<Compute<T>>& weight,
                                const DynTensor<Compute<T>>& bias) const {
    const ForwardCall<T> call(x, weight, bias, eps, {x.size(0), groups, 2});
    const auto& kernels = norms::tile_kernels<T, Layout, norms::no_gradient>;
    const NormSizes sizes = channel_sizes(name, x.shape());
    if (call.device().is_cuda())
      gpu::table<gpu::Norms>().channel_norm(channel_norm_like(kernels, sizes, groups), call.gpu_job());
    if (call.device().is_cpu()) norms::group_norm_forward(kernels, sizes, groups, call.job());
    return call.template result<Layout>();
  }

  template <class T, DenseLayout GradLayout, DenseLayout Layout>
  void backward(InputGrads& result, const Tensor<T, GradLayout>& grad, const Tensor<T, Layout>& x,
                const DynTensor<Compute<T>>& weight, const DynTensor<Compute<T>>& /*bias*/,
                const Normalised<T, Layout>& output) const {
    set_gradients(result, gradients(norms::tile_kernels<T, Layout, GradLayout>, grad, x, weight, std::get<1>(output),
                                    needed_gradients(result), is_differentiating()));
  }

  /// `pair` has the kernels for the layouts of `x` and `grad`.
  template <class T>
  [[gnu::noinline]] NormGradients<T, any_layout> gradients(const norms::TileKernels<T>& pair, const TensorBase& grad,
                                                           const TensorBase& x, const DynTensor<Compute<T>>& weight,
                                                           const TensorBase& moments, NormGradientMask mask,
                                                           bool by_ops) const {
    if (by_ops)
      return norm_gradients_by_ops(sets(x.shape()), DynTensor<T>(handle(grad)), DynTensor<T>(handle(x)), weight, eps,
                                   mask);
    const BackwardCall<T> call(grad, x, weight, eps, moments, {x.size(1)}, mask);
    const NormSizes sizes = channel_sizes(name, x.shape());
    if (call.device().is_cuda())
      gpu::table<gpu::Norms>().channel_norm_backward(channel_norm_like(pair, sizes, groups), call.gpu_job());
    if (call.device().is_cpu()) norms::group_norm_backward(pair, sizes, groups, call.job());
    return call.gradients;
  }

  [[gnu::noinline]] NormSets sets(const Shape& shape) const {
    const Shape pooled = with_ones(shape, 2, shape.rank());
    return {pooled, with_ones(pooled, 0, 1), {shape[1]}, larger(shape[1] / groups, 1)};
  }

  [[gnu::noinline]] void check(std::string_view op, const TensorBase& x, const TensorBase& weight,
                               const TensorBase& bias) const {
    const Index channels = channel_sizes(op, x.shape()).channels;
    if (groups < 1 || channels % groups != 0) {
      fail(op, {"'groups' is ", groups, ", expected a positive divisor of the ", channels,
                " channels of 'x', which has shape ", x.shape(), "."});
    }
    check_norm_arguments(op, weight, bias, {channels}, eps, "Pass one value per channel of 'x'.");
  }
};

template <class... Layouts>
constexpr bool require_plain_passes() {
  constexpr bool plain = !(WrapperLayout<Layouts> || ...);
  static_assert(plain, "weft: group_norm_forward and group_norm_backward take no wrappers. Use group_norm, or unwrap.");
  return plain;
}

template <class T, class Layout, class Weight, class Bias>
auto call_group_norm(std::string_view op, const GroupNorm& norm, const Tensor<T, Layout>& x, const Weight& weight,
                     const Bias& bias) {
  require_floating<T>();
  norm.check(op, x, weight, bias);
  return visit_dense(x, [&]<class Dense>(const Tensor<T, Dense>& input) {
    return dispatch<Normalised<T, DenseOf<Dense>>>(norm, input, norm_parameter<T>(weight), norm_parameter<T>(bias));
  });
}

}  // namespace detail

/// Normalises each sample's `groups` groups of neighbouring channels to mean 0 and variance 1, and then scales and
/// shifts each channel. `x` is (N, C, ...) and keeps its layout. `weight` and `bias` are (C), or `{}` for none.
template <Element T, LayoutPolicy Layout, TensorLike Weight = detail::Absent<T>, TensorLike Bias = detail::Absent<T>>
detail::ResultOf<T, detail::DenseOf<Layout>, Weight, Bias> group_norm(const Tensor<T, Layout>& x, Index groups,
                                                                      const Weight& weight = {}, const Bias& bias = {},
                                                                      double eps = detail::default_norm_eps) {
  return std::get<0>(detail::call_group_norm("group_norm", {groups, eps}, x, weight, bias));
}

/// Without weight and bias.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::DenseOf<Layout>> group_norm(const Tensor<T, Layout>& x, Index groups, std::floating_point auto eps) {
  return group_norm(x, groups, {}, {}, eps);
}

/// What group_norm_backward needs from the forward pass.
struct GroupNormStats {
  /// (N, groups, 2): each group's mean and biased variance.
  Tensor<double> moments;
  double eps = detail::default_norm_eps;
};

template <Element T, LayoutPolicy Layout>
struct GroupNormResult {
  Tensor<T, Layout> output;
  GroupNormStats stats;
};

/// group_norm(), with the statistics that it found.
template <Element T, LayoutPolicy Layout, TensorLike Weight = detail::Absent<T>, TensorLike Bias = detail::Absent<T>>
GroupNormResult<T, detail::DenseOf<Layout>> group_norm_forward(const Tensor<T, Layout>& x, Index groups,
                                                               const Weight& weight = {}, const Bias& bias = {},
                                                               double eps = detail::default_norm_eps) {
  if constexpr (detail::require_plain_passes<Layout, typename Weight::layout_type, typename Bias::layout_type>()) {
    const auto result = detail::call_group_norm("group_norm", {groups, eps}, x, weight, bias);
    return {std::get<0>(result), {Tensor<double>(std::get<1>(result)), eps}};
  } else {
    return {};
  }
}

namespace detail {

[[gnu::noinline]] inline GroupNorm checked_backward(const TensorBase& grad, const TensorBase& x,
                                                    const GroupNormStats& stats, const TensorBase& weight) {
  constexpr std::string_view op = "group_norm_backward";
  const Index samples = channel_sizes(op, x.shape()).samples;
  const Shape shape = stats.moments.defined() ? stats.moments.shape() : Shape{};
  if (shape.rank() != 3 || shape[0] != samples || shape[2] != 2) {
    fail(op, {"'stats' has moments of shape ", shape, ", expected [", samples,
              ", groups, 2].\nPass what group_norm_forward gave for this 'x'."});
  }
  check_shape(op, "grad", grad.shape(), x.shape());
  check_one_device(op, {&grad, &x, &stats.moments, &weight});
  const GroupNorm norm{shape[1], stats.eps};
  norm.check(op, x, weight, AnyTensor());
  return norm;
}

}  // namespace detail

/// The gradients of group_norm(x, groups, weight, bias), given that of its output. `grad` and `x` are read where they
/// lie, in either dense layout, and the input's gradient has the layout of `x`. If any of the tensors requires grad,
/// the result is differentiable too, which is slower: call it under NoGrad when that is not wanted.
template <Floating T, LayoutPolicy GradLayout, LayoutPolicy Layout, TensorLike Weight = detail::Absent<T>>
NormGradients<T, detail::DenseOf<Layout>> group_norm_backward(const Tensor<T, GradLayout>& grad,
                                                              const Tensor<T, Layout>& x, const GroupNormStats& stats,
                                                              const Weight& weight = {}, NormGradientMask mask = {}) {
  if constexpr (detail::require_plain_passes<GradLayout, Layout, typename Weight::layout_type>()) {
    const detail::GroupNorm norm = detail::checked_backward(grad, x, stats, weight);
    const bool by_ops =
        detail::is_differentiated(grad) || detail::is_differentiated(x) || detail::is_differentiated(weight);
    NormGradients<T, any_layout> found;
    visit_dense(x, [&]<class Input>(const Tensor<T, Input>& input) {
      return visit_dense(grad, [&]<class Grad>(const Tensor<T, Grad>& upstream) {
        found = norm.gradients(detail::norms::tile_kernels<T, Input, Grad>, upstream, input,
                               detail::norm_parameter<T>(weight), stats.moments, mask, by_ops);
        return std::tuple();
      });
    });
    if (by_ops && mask.input) found.input = detail::to_dense(found.input, detail::kind(x));
    return {Tensor<T, detail::DenseOf<Layout>>(found.input), found.weight, found.bias};
  } else {
    return {};
  }
}

}  // namespace weft
