#pragma once

#include <string_view>

#include "weft/cpu/norm/softmax.hpp"
#include "weft/gpu/norms.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/broadcast.hpp"

namespace weft {
namespace detail {

[[gnu::noinline]] inline kernels::norms::SoftmaxSizes softmax_sizes(const Shape& shape, LayoutKind layout, int axis) {
  const AroundAxis sizes(shape, axis, layout);
  return {.outer = sizes.outer, .length = sizes.length, .inner = sizes.inner};
}

template <bool logarithmic>
struct Softmax {
  static constexpr std::string_view name = logarithmic ? "log_softmax" : "softmax";
  static constexpr Saves saves = Saves::output;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  int axis;
  LayoutKind layout;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    DynTensor<T> y = fresh<T>(x.shape(), layout);
    const DynTensor<T> input = packed(x, layout);
    if (x.device().is_cuda())
      gpu::table<gpu::Norms>().softmax(logarithmic, {x.shape(), axis, layout}, gpu_view(input), gpu_view(y));
    if (x.device().is_cpu())
      kernels::norms::softmax_forward<logarithmic>(softmax_sizes(x.shape(), layout, axis), input.data(), y.data());
    return y;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& y) const {
    if (is_differentiating()) return result.set(0, gradient_by_ops(grad, y));
    const DynTensor<T> upstream = packed(grad, layout), gradient(allocate(dtype_of<T>, y.shape(), layout, y.device()));
    if (y.device().is_cuda())
      gpu::table<gpu::Norms>().softmax_backward(logarithmic, {y.shape(), axis, layout}, gpu_view(upstream), gpu_view(y),
                                                gpu_view(gradient));
    if (y.device().is_cpu())
      kernels::norms::softmax_backward<logarithmic>(softmax_sizes(y.shape(), layout, axis), upstream.data(), y.data(),
                                                    gradient.data());
    result.set(0, gradient);
  }

  template <class T>
  DynTensor<T> gradient_by_ops(const DynTensor<T>& grad, const DynTensor<T>& y) const {
    if constexpr (logarithmic) {
      // The softmax of y is exp(y), and keeps this pair of ops closed under differentiation.
      return grad + dispatch<DynTensor<T>>(Softmax<false>{axis, layout}, y) * -sum(grad, {axis}, true);
    } else {
      return y * (grad + -sum(grad * y, {axis}, true));
    }
  }
};

template <bool logarithmic, class T, class Layout>
Tensor<T, DenseOf<Layout>> call_softmax(const Tensor<T, Layout>& x, Index axis) {
  using O = Softmax<logarithmic>;
  if constexpr (require_floating<T>()) {
    return dispatch<Tensor<T, DenseOf<Layout>>>(O{wrap_axis(O::name, axis, x.rank()), dense_kind(kind(x))}, x);
  } else {
    return {};  // spares the caller more errors
  }
}

}  // namespace detail

/// exp(x) / sum(exp(x)) along `axis`, without overflow. Keeps the layout of `x`.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::DenseOf<Layout>> softmax(const Tensor<T, Layout>& x, Index axis) {
  return detail::call_softmax<false>(x, axis);
}

/// log(softmax(x, axis)), which stays finite where the softmax rounds to 0.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::DenseOf<Layout>> log_softmax(const Tensor<T, Layout>& x, Index axis) {
  return detail::call_softmax<true>(x, axis);
}

}  // namespace weft
