#pragma once

#include <cstdint>

#include "weft/cpu/math/elementary.hpp"
#include "weft/cpu/math/exponential.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

template <int N>
[[gnu::always_inline]] inline Vec<float, N> erf(Vec<float, N> x) {
  using V = Vec<float, N>;
  const V size = min(V(4), abs(x));
  const V near_zero = size * polynomial(size * size, 1.1283791F, -0.37612465F, 0.11282329F, -0.026811559F,
                                        0.0051189656F, -0.00074621465F, 6.184928e-05F);
  const V log_erfc = polynomial(size - 1, -1.8496056F, -2.638963F, -0.84314966F, -0.041427188F, 0.009848568F,
                                -0.001868585F, 0.00023887439F, -1.4728352e-05F);
  const auto split = split_exp(log_erfc);
  return copysign(where(size < 1, near_zero, 1 - scale_by_exponent(split.excess + 1, split)), x);
}

template <int N>
[[gnu::always_inline]] inline Vec<float, N> erfc(Vec<float, N> x) {
  using V = Vec<float, N>;
  const V size = min(V(10.2F), abs(x));
  // The exponential magnifies any rounding of x^2, so x is split into 12 bits, whose square is exact, and the rest.
  const V head = reinterpret<float>(reinterpret<std::int32_t>(size) & ~0xFFF);
  const auto split = split_exp(-head * head, (head - size) * (head + size));
  const V inverse = 1 / (size + 2);
  const V ratio =
      inverse * polynomial((size - 2) * inverse, 1.0215827F, -0.68716073F, 0.27947143F, -0.03644128F, -0.02150327F,
                           0.0064738337F, 0.003055412F, -0.00082954264F, -0.0005839057F, 4.674259e-05F, 6.663937e-05F);
  const V tail = scale_by_exponent(fma(ratio, split.excess, ratio), split);
  return where(x < 0, 2 - tail, tail);
}

/// The normal distribution function, within 3e-7. That is quicker than erf, and shares its exponential with the
/// density.
template <int N>
[[gnu::always_inline]] inline Vec<float, N> normal_cdf(Vec<float, N> x) {
  const Vec<float, N> t = 4 / (abs(x) + 4);
  const Vec<float, N> tail = exp(x * x * -0.5) * (t * polynomial(t, 0.098358095F, 0.11613628F, 0.011156865F, 0.3057547F,
                                                                 -0.29136953F, 0.3542484F, -0.094284795F));
  return where(x < 0, tail, 1 - tail);
}

template <int N>
inline Vec<double, N> erf(Vec<double, N> x) {
  return each_lane([](double a) { return __builtin_erf(a); }, x);
}

template <int N>
inline Vec<double, N> erfc(Vec<double, N> x) {
  return each_lane([](double a) { return __builtin_erfc(a); }, x);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
