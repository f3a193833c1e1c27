#pragma once

#include "weft/core/norm_sizes.hpp"
#include "weft/cpu/simd.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// `weight` and `bias` may be null.
template <class T>
struct NormForward {
  const T* input;
  const Compute<T>*weight, *bias;
  double eps;
  T* output;
  Moments* moments;
};

/// `weight` may be null, and so may each gradient that is not wanted.
template <class T>
struct NormBackward {
  const T *grad, *input;
  const Compute<T>* weight;
  double eps;
  const Moments* moments;
  T* grad_input;
  Compute<T>*grad_weight, *grad_bias;
};

/// `x` with `fill` from lane `count` on.
template <class C>
[[gnu::always_inline]] inline Vec<C> first_lanes(Vec<C> x, Index count, C fill = 0) {
  return where(iota<SameWidthInt<C>>() < count, x, fill);
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
