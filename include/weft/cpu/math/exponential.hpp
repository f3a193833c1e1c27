#pragma once

#include <concepts>

#include "weft/cpu/math/elementary.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

// ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
template <class T>
inline constexpr T ln2_high = sizeof(T) == 4 ? 0x1.62e4p-1 : 0x1.62e42fefp-1;
template <class T>
inline constexpr T ln2_low = sizeof(T) == 4 ? 1.4286068203094173e-6 : 7.440617110012397e-11;

/// e^x, as 2^exponent * (1 + excess).
template <class T, int N>
struct SplitExp {
  Vec<T, N> exponent, excess;
  Vec<SameWidthInt<T>, N> whole_exponent;
};

/// Splits e^(x + tail), where `tail` holds low bits that `x` has no room for. `x` must be of modest size.
template <class T, int N, class... Tail>
[[gnu::always_inline]] inline SplitExp<T, N> split_exp(Vec<T, N> x, Tail... tail) {
  using Bits = SameWidthInt<T>;
  // Adding this rounds to a whole number, and leaves that number in the low bits.
  constexpr T rounder = T{1.5} * Ieee<T>::first_without_fraction;
  const Vec<T, N> shifted = fma((x + ... + tail), 1.4426950408889634, rounder);
  const Vec<T, N> n = shifted - rounder;
  const Vec<T, N> r = fma(n, -ln2_low<T>, (fma(n, -ln2_high<T>, x) + ... + tail));
  Vec<T, N> series;
  if constexpr (sizeof(T) == 4) {
    series = polynomial(r, 0.5F, 0.16666666F, 0.041666504F, 0.008333593F, 0.001393144F, 0.0001972051F);
  } else {
    series = polynomial(r, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880,
                        1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800);
  }
  constexpr Bits fraction = (Bits{1} << Ieee<T>::fraction_bits) - 1;
  return {n, fma(r * r, series, r), (reinterpret<Bits>(shifted) & fraction) - (fraction + 1) / 2};
}

/// 2^exponent, for the exponent of a normal number.
template <class T, int N>
[[gnu::always_inline]] inline Vec<T, N> power_of_two(Vec<SameWidthInt<T>, N> exponent) {
  using Unsigned = std::make_unsigned_t<SameWidthInt<T>>;
  return reinterpret<T>(reinterpret<Unsigned>(exponent + Ieee<T>::exponent_bias) << Ieee<T>::fraction_bits);
}

/// value * 2^exponent, which may overflow or be subnormal.
template <class T, int N>
[[gnu::always_inline]] inline Vec<T, N> scale_by_exponent(Vec<T, N> value, const SplitExp<T, N>& split) {
#if WEFT_VECTOR_BYTES == 64
  constexpr int current_rounding = 4;
  if constexpr (sizeof(T) == 4 && N == 16) {
    return __builtin_ia32_scalefps512_mask(value.raw, split.exponent.raw, value.raw, -1, current_rounding);
  } else if constexpr (sizeof(T) == 8 && N == 8) {
    return __builtin_ia32_scalefpd512_mask(value.raw, split.exponent.raw, value.raw, -1, current_rounding);
  }
#endif
  const auto half = split.whole_exponent >> 1;
  return value * power_of_two<T>(half) * power_of_two<T>(split.whole_exponent - half);
}

/// Keeps NaN.
template <class V>
[[gnu::always_inline]] inline V bounded(V x, typename V::Lane low, typename V::Lane high) {
  return min(V(high), max(V(low), x));
}

/// A little above the largest x whose exponential is finite.
template <class T>
inline constexpr T exp_overflow = sizeof(T) == 4 ? 89 : 710;

template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> exp(Vec<T, N> x) {
  const auto split = split_exp(bounded(x, sizeof(T) == 4 ? -105 : -746, exp_overflow<T>));
  return scale_by_exponent(split.excess + 1, split);
}

template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> expm1(Vec<T, N> x) {
  const auto split = split_exp(bounded(x, -40, exp_overflow<T>));
  // Half the result comes first, because 2^exponent can overflow where the result does not.
  const Vec<T, N> half_scale = power_of_two<T>(split.whole_exponent - 1);
  return where(abs(x) < 0x1p-60, x, fma(half_scale, split.excess, half_scale - 0.5) * 2);
}

template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> tanh(Vec<T, N> x) {
  const auto split = split_exp(min(Vec<T, N>(40), abs(x) * 2));
  const Vec<T, N> scale = power_of_two<T>(split.whole_exponent);
  const Vec<T, N> grown = fma(scale, split.excess, scale - 1);
  return copysign(grown / (grown + 2), x);
}

/// 1 / (1 + e^-x).
template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> sigmoid(Vec<T, N> x) {
  const Vec<T, N> small = exp(-abs(x));
  return where(x < 0, small, 1) / (small + 1);
}

template <std::floating_point T, int N>
inline Vec<T, N> sinh(Vec<T, N> x) {
  if constexpr (sizeof(T) == 4) {
    const Vec<T, N> size = min(Vec<T, N>(90), abs(x));
    const auto formula = [](auto a, auto /*unused*/) {
      const auto grown = expm1(a);
      return (grown + grown / (grown + 1)) * 0.5;
    };
    return copysign(through_double(size, size, formula), x);
  } else {
    return each_lane([](double a) { return __builtin_sinh(a); }, x);
  }
}

template <std::floating_point T, int N>
inline Vec<T, N> cosh(Vec<T, N> x) {
  if constexpr (sizeof(T) == 4) {
    return through_double(x, x, [](auto a, auto /*unused*/) {
      const auto grown = exp(abs(a));
      return (grown + 1 / grown) * 0.5;
    });
  } else {
    return each_lane([](double a) { return __builtin_cosh(a); }, x);
  }
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
