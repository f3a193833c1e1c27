#pragma once

#include <concepts>

#include "weft/cpu/math/elementary.hpp"
#include "weft/cpu/math/exponential.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> log(Vec<T, N> x) {
  using V = Vec<T, N>;
  using Format = Ieee<T>;
  using Bits = SameWidthInt<T>;
  constexpr Bits fraction = (Bits{1} << Format::fraction_bits) - 1;
  constexpr Bits root_half = __builtin_bit_cast(Bits, static_cast<T>(0.7071067811865476));

  // x = 2^exponent * (1 + f), with 1 + f between the roots of 1/2 and 2.
  const auto subnormal = x < Format::smallest_normal;
  const auto bits = reinterpret<Bits>(abs(where(subnormal, x * Format::first_without_fraction, x))) - root_half;
  // AVX2 cannot convert 64-bit integers, but a small one that is added to the bits of this number counts in ones.
  constexpr T counter = T{1.5} * Format::first_without_fraction;
  const auto whole_exponent = (bits >> Format::fraction_bits) - (subnormal & Format::fraction_bits);
  const V exponent = sizeof(T) == 4 ? convert<T>(whole_exponent)
                                    : reinterpret<T>(whole_exponent + __builtin_bit_cast(Bits, counter)) - counter;
  const V f = reinterpret<T>((bits & fraction) + root_half) - 1;

  // log(1 + f) = 2 atanh(s) = 2s + 2s^3/3 + 2s^5/5..., and 2s = f - s f.
  const V s = f / (f + 2);
  const V z = s * s;
  V series;
  if constexpr (sizeof(T) == 4) {
    series = polynomial(z, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  } else {
    series =
        polynomial(z, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21);
  }
  const V finite = fma(exponent, ln2_high<T>, f + fma(s, fma(z, series, -f), exponent * ln2_low<T>));
  return where(x > 0, where(x < Format::infinity, finite, x), where(x == 0, V(-Format::infinity), V(Format::nan)));
}

template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> log1p(Vec<T, N> x) {
  const Vec<T, N> sum = x + 1;
  const Vec<T, N> lost = x - (sum - 1);
  const Vec<T, N> correction = where((sum > 0) & (sum < Ieee<T>::infinity), lost / sum, 0);
  return where(sum == 1, x, log(sum) + correction);
}

template <int N>
inline Vec<float, N> pow(Vec<float, N> base, Vec<float, N> exponent) {
  using V = Vec<float, N>;
  constexpr float infinity = Ieee<float>::infinity;
  const V size = through_double(abs(base), exponent, [](auto b, auto e) { return exp(e * log(b)); });
  const auto whole = round(exponent) == exponent;
  const auto odd = whole & (round(exponent * 0.5F) * 2 != exponent);
  const V result =
      where(~whole & (base < 0) & (base > -infinity), Ieee<float>::nan, where(odd, copysign(size, base), size));
  return where((exponent == 0) | (base == 1) | ((base == -1) & (abs(exponent) == infinity)), 1, result);
}

template <int N>
inline Vec<double, N> pow(Vec<double, N> base, Vec<double, N> exponent) {
  return each_lane([](double b, double e) { return __builtin_pow(b, e); }, base, exponent);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
