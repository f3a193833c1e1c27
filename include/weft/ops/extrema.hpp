#pragma once

#include <string_view>

#include "weft/cpu/search.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/compare.hpp"
#include "weft/ops/gather.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/where.hpp"

// Reductions that pick an element. NaN wins, and of equal elements the first gives the index.
namespace weft {

/// `const auto [values, indices] = max(x, 1);`
template <Element T, LayoutPolicy Layout = contiguous>
struct ValuesAndIndices {
  Tensor<T, Layout> values;
  Tensor<i64, Layout> indices;
};

namespace detail {

template <class Combine>
struct Extremum {
  static constexpr std::string_view name = std::same_as<Combine, kernels::MaxOf> ? "amax" : "amin";
  static constexpr Saves saves = Saves::inputs_and_output;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  ReducedShape reduced;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return reduce<Combine, T>(x, reduced);
  }

  /// Equal winners share the gradient.
  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& x, const DynTensor<T>& y) const {
    const DynTensor<bool> wins = (x == unreduce(y, reduced, x.shape())) | isnan(x);
    // A 16-bit type cannot hold their count.
    const DynTensor<Compute<T>> winners = cast<Compute<T>>(dispatch<DynTensor<i64>>(Sum{reduced}, wins));
    result.set(0, where(wins, unreduce<T>(cast<T>(cast<Compute<T>>(grad) / winners), reduced, x.shape()), 0));
  }
};

template <class Combine, class T, class L>
Tensor<T, StaticOr<contiguous, L>> extremum(std::string_view op, const Tensor<T, L>& x, const Axes& axes,
                                            bool keepdim) {
  const ReducedShape reduced = reduced_shape(op, x.shape(), axes, keepdim);
  if (reduced.count == 0) fail(op, {"'x' has shape ", x.shape(), ", expected at least one element to choose from."});
  return dispatch<Tensor<T, StaticOr<contiguous, L>>>(Extremum<Combine>{reduced}, x);
}

template <class Combine>
struct ArgExtremum {
  static constexpr std::string_view name = std::same_as<Combine, kernels::MaxOf> ? "argmax" : "argmin";
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  int axis;
  bool keepdim;

  template <class T>
  DynTensor<i64> forward(const DynTensor<T>& x) const {
    const DynTensor<T> values = packed(x), best = extremum<Combine>(name, values, {axis}, keepdim);
    DynTensor<i64> result = fresh<i64>(best.shape());
    const AroundAxis sizes(x.shape(), axis, LayoutKind::contiguous);
    if (is_on_gpu(body(x)))
      gpu::table<gpu::Reductions>().find_first(gpu_view(values), sizes, gpu_view(best), gpu_view(result));
    if (x.device().is_cpu())
      kernels::find_first(values.data(), best.data(), result.data(), sizes.outer, sizes.length, sizes.inner);
    return result;
  }
};

template <class Combine, class T, class L>
Tensor<i64, StaticOr<contiguous, L>> arg_extremum(const Tensor<T, L>& x, Index axis, bool keepdim) {
  using O = ArgExtremum<Combine>;
  return dispatch<Tensor<i64, StaticOr<contiguous, L>>>(O{wrap_axis(O::name, axis, x.rank()), keepdim}, x);
}

template <class Combine, class T, class L>
ValuesAndIndices<T, StaticOr<contiguous, L>> extremum_along(const Tensor<T, L>& x, Index axis, bool keepdim) {
  const auto indices = arg_extremum<Combine>(x, axis, true);
  const Shape shape = reduced_shape("max", x.shape(), {axis}, keepdim).result;
  return {reshape(gather_found(x, axis, indices), shape), reshape(indices, shape)};
}

}  // namespace detail

/// The largest element over `axes`, or over all of them.
template <Element T, LayoutPolicy Layout>
auto amax(const Tensor<T, Layout>& x, const Axes& axes = {}, bool keepdim = false) {
  return detail::extremum<detail::kernels::MaxOf>("amax", x, axes, keepdim);
}
template <Element T, LayoutPolicy Layout>
auto amin(const Tensor<T, Layout>& x, const Axes& axes = {}, bool keepdim = false) {
  return detail::extremum<detail::kernels::MinOf>("amin", x, axes, keepdim);
}

/// The largest of all elements. For the larger of two tensors, see maximum.
template <Element T, LayoutPolicy Layout>
auto max(const Tensor<T, Layout>& x) {
  return detail::extremum<detail::kernels::MaxOf>("max", x, {}, false);
}
template <Element T, LayoutPolicy Layout>
auto min(const Tensor<T, Layout>& x) {
  return detail::extremum<detail::kernels::MinOf>("min", x, {}, false);
}

/// The largest elements along `axis` and their indices. The gradient goes to those indices alone.
template <Element T, LayoutPolicy Layout>
auto max(const Tensor<T, Layout>& x, detail::Whole auto axis, bool keepdim = false) {
  return detail::extremum_along<detail::kernels::MaxOf>(x, axis, keepdim);
}
template <Element T, LayoutPolicy Layout>
auto min(const Tensor<T, Layout>& x, detail::Whole auto axis, bool keepdim = false) {
  return detail::extremum_along<detail::kernels::MinOf>(x, axis, keepdim);
}

/// The indices of the largest elements along `axis`.
template <Element T, LayoutPolicy Layout>
auto argmax(const Tensor<T, Layout>& x, Index axis, bool keepdim = false) {
  return detail::arg_extremum<detail::kernels::MaxOf>(x, axis, keepdim);
}
template <Element T, LayoutPolicy Layout>
auto argmin(const Tensor<T, Layout>& x, Index axis, bool keepdim = false) {
  return detail::arg_extremum<detail::kernels::MinOf>(x, axis, keepdim);
}

/// Without an axis, the position in row-major order.
auto argmax(const TensorLike auto& x) { return argmax(flatten(x.detach()), 0); }
auto argmin(const TensorLike auto& x) { return argmin(flatten(x.detach()), 0); }

}  // namespace weft
