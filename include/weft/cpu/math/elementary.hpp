#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "weft/cpu/simd.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// How a float or a double is encoded.
template <std::floating_point T>
struct Ieee {
  using Bits = SameWidthInt<T>;
  static constexpr int fraction_bits = sizeof(T) == 4 ? 23 : 52;
  static constexpr Bits exponent_bias = sizeof(T) == 4 ? 127 : 1023;
  static constexpr Bits sign_bit = __builtin_bit_cast(Bits, T(-0.0));
  static constexpr T infinity = __builtin_inff();
  static constexpr T nan = __builtin_nanf("");
  static constexpr T smallest_normal = __builtin_bit_cast(T, Bits{1} << fraction_bits);
  /// From here up, every value is a whole number.
  static constexpr T first_without_fraction = static_cast<T>(Bits{1} << fraction_bits);
};

/// `f` on each lane in turn, in double: for what is too rare to deserve a polynomial.
template <class T, int N, class F, class... Others>
[[gnu::always_inline]] inline Vec<T, N> each_lane(F f, Vec<T, N> x, Others... others) {
  for (int lane = 0; lane < N; ++lane) x.raw[lane] = static_cast<T>(f(double{x[lane]}, double{others[lane]}...));
  return x;
}

/// The lanes of `low`, then those of `high`.
template <class T, int N, int... lane>
[[gnu::always_inline]] inline Vec<T, 2 * N> join_halves(Vec<T, N> low, Vec<T, N> high,
                                                        std::integer_sequence<int, lane...> /*lanes*/) {
  return __builtin_shufflevector(low.raw, high.raw, lane...);
}

/// `f(a, b)` worked out on vectors of double, none wider than a register.
template <int N, class F>
[[gnu::always_inline]] inline Vec<float, N> through_double(Vec<float, N> a, Vec<float, N> b, F f) {
  if constexpr (N <= lanes<double>) {
    return convert<float>(f(convert<double>(a), convert<double>(b)));
  } else {
    return join_halves(through_double(low_half(a), low_half(b), f), through_double(high_half(a), high_half(b), f),
                       std::make_integer_sequence<int, N>{});
  }
}

/// first + x * (second + x * (third + ...)).
template <class V, class... Rest>
[[gnu::always_inline]] inline V polynomial(V x, typename V::Lane first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return fma(polynomial(x, rest...), x, first);
  }
}

template <class T, int N>
[[gnu::always_inline]] inline Vec<T, N> abs(Vec<T, N> x) {
  if constexpr (std::floating_point<T>) {
    return reinterpret<T>(reinterpret<SameWidthInt<T>>(x) & ~Ieee<T>::sign_bit);
  } else if constexpr (std::is_signed_v<T>) {
    // Negated as unsigned, so that the most negative value wraps instead of overflowing.
    return where(x < 0, reinterpret<T>(-reinterpret<std::make_unsigned_t<T>>(x)), x);
  } else {
    return x;
  }
}

template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> copysign(Vec<T, N> size, Vec<T, N> sign) {
  using Bits = SameWidthInt<T>;
  return reinterpret<T>(reinterpret<Bits>(abs(size)) | (reinterpret<Bits>(sign) & Ieee<T>::sign_bit));
}

/// The instruction is named, because the compiler would otherwise test each lane in order to set errno.
template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> sqrt(Vec<T, N> x) {
  if constexpr (sizeof x >= 16 && sizeof x <= vector_bytes) {
    [[maybe_unused]] Native<T, N> root;
#if defined(__AVX__)
    if constexpr (sizeof(T) == 4) asm("vsqrtps {%1, %0|%0, %1}" : "=v"(root) : "v"(x.raw));
    if constexpr (sizeof(T) == 8) asm("vsqrtpd {%1, %0|%0, %1}" : "=v"(root) : "v"(x.raw));
    return root;
#elif defined(__SSE2__)
    if constexpr (sizeof(T) == 4) return __builtin_ia32_sqrtps(x.raw);
    if constexpr (sizeof(T) == 8) return __builtin_ia32_sqrtpd(x.raw);
#elif defined(__aarch64__)
    if constexpr (sizeof(T) == 4) asm("fsqrt %0.4s, %1.4s" : "=w"(root) : "w"(x.raw));
    if constexpr (sizeof(T) == 8) asm("fsqrt %0.2d, %1.2d" : "=w"(root) : "w"(x.raw));
    return root;
#endif
  }
  return each_lane([](double a) { return __builtin_sqrt(a); }, x);
}

/// To the nearest whole number, and ties to the even one, as in PyTorch.
template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> round(Vec<T, N> x) {
  constexpr T large = Ieee<T>::first_without_fraction;
  const Vec<T, N> size = abs(x);
  return where(size < large, copysign((size + large) - large, x), x);
}

template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> floor(Vec<T, N> x) {
  const Vec<T, N> nearest = round(x);
  return where(nearest > x, nearest - 1, nearest);
}

template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> ceil(Vec<T, N> x) {
  return -floor(-x);
}

template <std::floating_point T, int N>
[[gnu::always_inline]] inline Vec<T, N> trunc(Vec<T, N> x) {
  return copysign(floor(abs(x)), x);
}

template <std::floating_point T, int N>
inline Vec<T, N> fmod(Vec<T, N> x, Vec<T, N> y) {
  if constexpr (sizeof(T) == 4) {
    // A double holds a quotient below 2^28 closely enough to truncate it, and its product with a float exactly.
    if (!any_lane(~((abs(x) < abs(y) * 0x1p28F) & (abs(y) < Ieee<T>::infinity)))) [[likely]] {
      return copysign(through_double(x, y, [](auto a, auto b) { return a - trunc(a / b) * b; }), x);
    }
  }
  return each_lane([](double a, double b) { return __builtin_fmod(a, b); }, x, y);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
