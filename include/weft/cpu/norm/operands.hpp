#pragma once

#include "weft/core/shape.hpp"
#include "weft/cpu/simd.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// A tensor seen as (samples, channels, positions).
struct NormSizes {
  Index samples, channels, positions;

  Index numel() const { return samples * channels * positions; }
};

/// The mean and biased variance of a set. Double, because a mean rounded to float can be off by much of the spread.
struct Moments {
  double mean, variance;

  /// From the means of d and of its square, where d = x - center.
  static Moments around(double center, double offset, double square) {
    const double variance = square - offset * offset;
    return {center + offset, variance < 0 ? 0 : variance};
  }
  /// Whether the variance has lost digits by being measured around `center`.
  bool is_far_from(double center) const { return (mean - center) * (mean - center) > 4 * variance; }
  double inverse_deviation(double eps) const { return 1 / __builtin_sqrt(variance + eps); }
};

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
