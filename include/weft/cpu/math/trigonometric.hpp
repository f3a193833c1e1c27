#pragma once

#include <concepts>
#include <cstdint>

#include "weft/cpu/math/elementary.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// sin(x + quarter_turns * pi / 2), where `quarter_turns` is 0 or 1.
template <int quarter_turns, int N>
[[gnu::always_inline]] inline Vec<float, N> shifted_sine(Vec<float, N> x) {
  using V = Vec<float, N>;
  const auto ordinary = abs(x) < 0x1p16F;
  const V turns = round(where(ordinary, x, 0) * 0.63661977F);
  // Near a multiple of pi / 2 nearly all of x cancels, so that constant needs far more bits than a float has.
  const V r =
      through_double(x, turns, [](auto a, auto n) { return (a - n * 0x1.921fb544p0) - n * 6.077100506506192e-11; });
  const V z = r * r;
  const V sine = fma(r * z, polynomial(z, -0.16666664F, 0.008332673F, -0.0001957295F), r);
  const V cosine = fma(z, polynomial(z, -0.5F, 0.041666653F, -0.0013887606F, 2.4459954e-05F), 1);
  const auto quadrant = convert<std::int32_t>(turns) + quarter_turns;
  const V size = where((quadrant & 1) == 0, sine, cosine);
  const V result = where((quadrant & 2) == 0, size, -size);
  if (!any_lane(~ordinary)) [[likely]] {
    return result;
  }
  const auto exact = [](double a) { return quarter_turns == 0 ? __builtin_sin(a) : __builtin_cos(a); };
  return where(ordinary, result, each_lane(exact, x));
}

template <int N>
inline Vec<float, N> sin(Vec<float, N> x) {
  return where(x == 0, x, shifted_sine<0>(x));
}

template <int N>
inline Vec<float, N> cos(Vec<float, N> x) {
  return shifted_sine<1>(x);
}

template <int N>
inline Vec<double, N> sin(Vec<double, N> x) {
  return each_lane([](double a) { return __builtin_sin(a); }, x);
}

template <int N>
inline Vec<double, N> cos(Vec<double, N> x) {
  return each_lane([](double a) { return __builtin_cos(a); }, x);
}

template <std::floating_point T, int N>
inline Vec<T, N> tan(Vec<T, N> x) {
  return each_lane([](double a) { return __builtin_tan(a); }, x);
}

template <std::floating_point T, int N>
inline Vec<T, N> asin(Vec<T, N> x) {
  return each_lane([](double a) { return __builtin_asin(a); }, x);
}

template <std::floating_point T, int N>
inline Vec<T, N> acos(Vec<T, N> x) {
  return each_lane([](double a) { return __builtin_acos(a); }, x);
}

template <std::floating_point T, int N>
inline Vec<T, N> atan(Vec<T, N> x) {
  return each_lane([](double a) { return __builtin_atan(a); }, x);
}

template <std::floating_point T, int N>
inline Vec<T, N> atan2(Vec<T, N> y, Vec<T, N> x) {
  return each_lane([](double a, double b) { return __builtin_atan2(a, b); }, y, x);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
