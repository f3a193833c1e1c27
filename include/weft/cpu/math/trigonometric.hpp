#pragma once

#include <concepts>
#include <cstdint>

#include "weft/cpu/math/elementary.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// x - turns * pi / 2, in double. Near a multiple of pi / 2 nearly all of x cancels, so that constant has two parts.
template <class V>
[[gnu::always_inline]] inline V past_quarter_turns(V x, V turns) {
  return (x - turns * 0x1.921fb544p0) - turns * 6.077100506506192e-11;
}

/// sin(x + quarter_turns * pi / 2), where `quarter_turns` is 0 or 1.
template <int quarter_turns, int N>
[[gnu::always_inline]] inline Vec<float, N> shifted_sine(Vec<float, N> x) {
  using V = Vec<float, N>;
  const auto ordinary = abs(x) < 0x1p16F;
  const V turns = round(where(ordinary, x, 0) * 0.63661977F);
  const V r = through_double(x, turns, [](auto a, auto n) { return past_quarter_turns(a, n); });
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

// The rest are worked out for float in double, by series that are good to about 30 bits, and so are rounded only once.

template <std::floating_point T, int N>
inline Vec<T, N> tan(Vec<T, N> x) {
  const auto exact = [](double a) { return __builtin_tan(a); };
  if constexpr (sizeof(T) == 4) {
    const auto formula = [](auto a, auto turns) {
      const auto r = past_quarter_turns(a, turns), z = r * r;
      const auto sine = r * polynomial(z, 1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800);
      const auto cosine = polynomial(z, 1, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800);
      const auto even = round(turns * 0.5) * 2 == turns;
      return where(even, sine, -cosine) / where(even, cosine, sine);
    };
    const auto ordinary = abs(x) < 0x1p16F;
    const Vec<T, N> result = where(x == 0, x, through_double(x, round(x * 0.63661977F), formula));
    return any_lane(~ordinary) ? where(ordinary, result, each_lane(exact, x)) : result;
  } else {
    return each_lane(exact, x);
  }
}

/// atan2 for doubles in the range of float.
template <int N>
[[gnu::always_inline]] inline Vec<double, N> angle_of(Vec<double, N> y, Vec<double, N> x) {
  using V = Vec<double, N>;
  constexpr double pi = 3.141592653589793, tan_of_an_eighth = 0.41421356237309503;
  // The bounds keep 0 / 0 and infinity / infinity out.
  const V rise = min(V(1e100), abs(y)), run = min(V(1e100), abs(x));
  const V small = min(rise, run), large = max(V(1e-100), max(rise, run));
  const auto from_diagonal = small > large * tan_of_an_eighth;
  const V t = where(from_diagonal, small - large, small) / where(from_diagonal, small + large, large);
  V angle = fma(
      t,
      polynomial(t * t, 1, -1.0 / 3, 1.0 / 5, -1.0 / 7, 1.0 / 9, -1.0 / 11, 1.0 / 13, -1.0 / 15, 1.0 / 17, -1.0 / 19),
      where(from_diagonal, V(pi / 4), V(0)));
  angle = where(rise > run, pi / 2 - angle, angle);
  angle = where(reinterpret<std::int64_t>(x) < 0, pi - angle, angle);
  return where((x == x) & (y == y), copysign(angle, y), x + y);
}

template <std::floating_point T, int N>
inline Vec<T, N> asin(Vec<T, N> x) {
  if constexpr (sizeof(T) == 4) {
    return through_double(x, x, [](auto a, auto /*unused*/) { return angle_of(a, sqrt(1 - a * a)); });
  } else {
    return each_lane([](double a) { return __builtin_asin(a); }, x);
  }
}

template <std::floating_point T, int N>
inline Vec<T, N> acos(Vec<T, N> x) {
  if constexpr (sizeof(T) == 4) {
    return through_double(x, x, [](auto a, auto /*unused*/) { return angle_of(sqrt(1 - a * a), a); });
  } else {
    return each_lane([](double a) { return __builtin_acos(a); }, x);
  }
}

template <std::floating_point T, int N>
inline Vec<T, N> atan2(Vec<T, N> y, Vec<T, N> x) {
  if constexpr (sizeof(T) == 4) {
    return through_double(y, x, [](auto a, auto b) { return angle_of(a, b); });
  } else {
    return each_lane([](double a, double b) { return __builtin_atan2(a, b); }, y, x);
  }
}

template <std::floating_point T, int N>
inline Vec<T, N> atan(Vec<T, N> x) {
  if constexpr (sizeof(T) == 4) {
    return atan2(x, Vec<T, N>(1));
  } else {
    return each_lane([](double a) { return __builtin_atan(a); }, x);
  }
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
