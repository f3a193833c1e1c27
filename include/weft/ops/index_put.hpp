#pragma once

#include "weft/ops/gather.hpp"
#include "weft/ops/index.hpp"
#include "weft/ops/ranges.hpp"

// Writing through ids or a mask, which `x[ids]` cannot do, as it is a copy.
namespace weft {

/// A copy of `x` after Python's `x[at] = values`, or with `accumulate`, in which every one of `values` is added, also
/// where ids repeat. `at` holds ids or is a mask, and `values` is a number or broadcasts to the shape of `x[at]`. As
/// there, the host waits for a mask on a GPU.
template <Numeric T, LayoutPolicy Layout>
auto index_put(const Tensor<T, Layout>& x, const TensorLike auto& at, const detail::TensorOrScalar auto& values,
               bool accumulate = false) {
  const OnDevice beside(x.device());
  // Indexing the elements' own positions tells where each value goes.
  const auto places = index(reshape(arange(x.numel()), x.shape()), at);
  const auto source = flatten(detail::broadcast(
      "index_put", detail::erased(detail::as_tensor<T>("index_put", values, x.device())), places.shape()));
  const auto flat = flatten(x);
  return reshape(accumulate ? scatter_add(flat, 0, flatten(places), source) : scatter(flat, 0, flatten(places), source),
                 x.shape());
}

// The in-place forms. They throw if `x` requires grad, unless under NoGrad.

auto index_put_(const TensorLike auto& x, const TensorLike auto& at, const auto& values, bool accumulate = false) {
  return x.copy_(index_put(x, at, values, accumulate));
}
auto scatter_(const TensorLike auto& x, Index axis, const TensorLike auto& index, const auto& source) {
  return x.copy_(scatter(x, axis, index, source));
}
auto scatter_add_(const TensorLike auto& x, Index axis, const TensorLike auto& index, const TensorLike auto& source) {
  return x.copy_(scatter_add(x, axis, index, source));
}
auto index_add_(const TensorLike auto& x, Index axis, const TensorLike auto& index, const TensorLike auto& source) {
  return x.copy_(index_add(x, axis, index, source));
}

}  // namespace weft
