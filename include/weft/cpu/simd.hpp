#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "weft/core/element.hpp"
#include "weft/cpu/isa.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

template <class T, int N>
struct NativeVector {
  typedef T type __attribute__((vector_size(N * sizeof(T))));  // NOLINT(modernize-use-using): g++ needs the typedef
};
/// The compiler's vector of N values of T.
template <class T, int N>
using Native = typename NativeVector<T, N>::type;

/// The signed integer as wide as T.
template <class T>
using SameWidthInt = std::conditional_t<
    sizeof(T) == 8, std::int64_t,
    std::conditional_t<sizeof(T) == 4, std::int32_t, std::conditional_t<sizeof(T) == 2, std::int16_t, std::int8_t>>>;

/// How many elements of T are worked on at once. The 16-bit types count as float.
template <class T>
inline constexpr int lanes = vector_bytes / static_cast<int>(sizeof(Compute<T>));

/// N numbers that behave like one. A comparison gives a Mask, whose lanes are all ones or all zeros.
template <class T, int N = lanes<T>>
struct Vec {
  using Lane = T;
  using Mask = Vec<SameWidthInt<T>, N>;
  static constexpr int size = N;

  Vec() = default;
  [[gnu::always_inline]] Vec(Native<T, N> value) : raw(value) {}
  /// Every lane holds `value`. Subtracting zero, unlike adding it, keeps the sign of -0.
  template <class S>
  requires std::is_arithmetic_v<S>
  [[gnu::always_inline]] Vec(S value) : raw(static_cast<T>(value) - Native<T, N>{}) {}

  [[gnu::always_inline]] T operator[](int lane) const { return raw[lane]; }

  [[gnu::always_inline]] friend Vec operator-(Vec a) { return -a.raw; }
  [[gnu::always_inline]] friend Vec operator+(Vec a, Vec b) { return a.raw + b.raw; }
  [[gnu::always_inline]] friend Vec operator-(Vec a, Vec b) { return a.raw - b.raw; }
  [[gnu::always_inline]] friend Vec operator*(Vec a, Vec b) { return a.raw * b.raw; }
  [[gnu::always_inline]] friend Vec operator/(Vec a, Vec b) { return a.raw / b.raw; }
  [[gnu::always_inline]] Vec& operator+=(Vec b) { return *this = *this + b; }
  [[gnu::always_inline]] Vec& operator-=(Vec b) { return *this = *this - b; }
  [[gnu::always_inline]] Vec& operator*=(Vec b) { return *this = *this * b; }

  [[gnu::always_inline]] friend Vec operator~(Vec a) { return ~a.raw; }
  [[gnu::always_inline]] friend Vec operator&(Vec a, Vec b) { return a.raw & b.raw; }
  [[gnu::always_inline]] friend Vec operator|(Vec a, Vec b) { return a.raw | b.raw; }
  [[gnu::always_inline]] friend Vec operator^(Vec a, Vec b) { return a.raw ^ b.raw; }
  [[gnu::always_inline]] friend Vec operator<<(Vec a, int bits) { return a.raw << bits; }
  [[gnu::always_inline]] friend Vec operator>>(Vec a, int bits) { return a.raw >> bits; }

  [[gnu::always_inline]] friend Mask operator==(Vec a, Vec b) { return RawMask(a.raw == b.raw); }
  [[gnu::always_inline]] friend Mask operator!=(Vec a, Vec b) { return RawMask(a.raw != b.raw); }
  [[gnu::always_inline]] friend Mask operator<(Vec a, Vec b) { return RawMask(a.raw < b.raw); }
  [[gnu::always_inline]] friend Mask operator<=(Vec a, Vec b) { return RawMask(a.raw <= b.raw); }
  [[gnu::always_inline]] friend Mask operator>(Vec a, Vec b) { return RawMask(a.raw > b.raw); }
  [[gnu::always_inline]] friend Mask operator>=(Vec a, Vec b) { return RawMask(a.raw >= b.raw); }

  /// a * b + c, in one expression so that the compiler may fuse it.
  [[gnu::always_inline]] friend Vec fma(Vec a, Vec b, Vec c) { return a.raw * b.raw + c.raw; }
  [[gnu::always_inline]] friend Vec where(Mask mask, Vec a, Vec b) { return mask.raw != 0 ? a.raw : b.raw; }
  /// One instruction each, and `b` if either is NaN.
  [[gnu::always_inline]] friend Vec min(Vec a, Vec b) { return a.raw < b.raw ? a.raw : b.raw; }
  [[gnu::always_inline]] friend Vec max(Vec a, Vec b) { return a.raw > b.raw ? a.raw : b.raw; }

  Native<T, N> raw;

 private:
  using RawMask = Native<SameWidthInt<T>, N>;
};

/// Each lane converted, as by static_cast.
template <class U, class T, int N>
[[gnu::always_inline]] inline Vec<U, N> convert(Vec<T, N> x) {
#if WEFT_VECTOR_BYTES >= 32 && !defined(__clang__)
  // g++ would widen masks and 16-bit floats half a vector at a time, in four instructions or more.
  if constexpr (std::is_unsigned_v<T> && sizeof(T) < 4 && std::integral<U> && sizeof(U) == 4 && 4 * N == vector_bytes) {
    Native<U, N> wide;
    if constexpr (sizeof(T) == 1) asm("vpmovzxbd {%1, %0|%0, %1}" : "=v"(wide) : "vm"(x.raw));
    if constexpr (sizeof(T) == 2) asm("vpmovzxwd {%1, %0|%0, %1}" : "=v"(wide) : "vm"(x.raw));
    return wide;
  }
#endif
#if WEFT_VECTOR_BYTES < 64
  // And it would narrow them lane by lane, unless it is asked to halve them at each step.
  if constexpr (std::integral<T> && std::integral<U> && sizeof(T) > 2 * sizeof(U)) {
    return convert<U>(convert<SameWidthInt<char[sizeof(T) / 2]>>(x));
  }
#endif
  return __builtin_convertvector(x.raw, Native<U, N>);
}

/// Each lane's bits read as a U.
template <class U, class T, int N>
[[gnu::always_inline]] inline Vec<U, N> reinterpret(Vec<T, N> x) {
  return __builtin_bit_cast(Native<U, N>, x.raw);
}

/// 0, 1, 2...
template <class T, int N = lanes<T>>
[[gnu::always_inline]] inline Vec<T, N> iota() {
  return []<int... lane>(std::integer_sequence<int, lane...>) { return Native<T, N>{static_cast<T>(lane)...}; }
  (std::make_integer_sequence<int, N>{});
}

/// Lanes [first, first + N / 2) of `x`.
template <int first, class T, int N, int... lane>
[[gnu::always_inline]] inline Vec<T, N / 2> half_of(Vec<T, N> x, std::integer_sequence<int, lane...> /*lanes*/) {
  return __builtin_shufflevector(x.raw, x.raw, (first + lane)...);
}
template <class T, int N>
[[gnu::always_inline]] inline Vec<T, N / 2> low_half(Vec<T, N> x) {
  return half_of<0>(x, std::make_integer_sequence<int, N / 2>{});
}
template <class T, int N>
[[gnu::always_inline]] inline Vec<T, N / 2> high_half(Vec<T, N> x) {
  return half_of<N / 2>(x, std::make_integer_sequence<int, N / 2>{});
}

/// Combines all lanes in a tree. `combine` takes two Vecs of any width.
template <class T, int N, class Combine>
[[gnu::always_inline]] inline T fold_lanes(Vec<T, N> x, Combine combine) {
  if constexpr (N == 1) {
    return x[0];
  } else {
    return fold_lanes(combine(low_half(x), high_half(x)), combine);
  }
}
template <class T, int N>
[[gnu::always_inline]] inline T sum_lanes(Vec<T, N> x) {
  return fold_lanes(x, [](auto a, auto b) { return a + b; });
}
template <class T, int N>
[[gnu::always_inline]] inline T max_lanes(Vec<T, N> x) {
  return fold_lanes(x, [](auto a, auto b) { return max(a, b); });
}
/// Whether any lane of a mask is set.
template <class T, int N>
[[gnu::always_inline]] inline bool any_lane(Vec<T, N> mask) {
  return fold_lanes(mask, [](auto a, auto b) { return a | b; }) != 0;
}

/// Within each 16-byte part, lanes in turn from the low or the high halves of `a` and `b`.
template <int high, class C, int N, int... lane>
[[gnu::always_inline]] inline Vec<C, N> zip_within_parts(Vec<C, N> a, Vec<C, N> b,
                                                         std::integer_sequence<int, lane...> /*lanes*/) {
  constexpr int part = 16 / sizeof(C);
  return __builtin_shufflevector(a.raw, b.raw,
                                 (lane / part * part + high * part / 2 + lane % part / 2 + lane % 2 * N)...);
}

/// The even or the odd 16-byte parts of `a`, then those of `b`.
template <int odd, class C, int N, int... lane>
[[gnu::always_inline]] inline Vec<C, N> unzip_parts(Vec<C, N> a, Vec<C, N> b,
                                                    std::integer_sequence<int, lane...> /*lanes*/) {
  constexpr int part = 16 / sizeof(C);
  return __builtin_shufflevector(a.raw, b.raw, ((lane / part * 2 + odd) * part + lane % part)...);
}

/// Transposes an N by N block in registers: within 16-byte parts, and then by moving whole parts, as those are the
/// shuffles that processors do fastest.
template <class C, int N>
[[gnu::always_inline]] inline void transpose(Vec<C, N> (&rows)[N]) {
  constexpr int part = 16 / sizeof(C), parts = N / part;
  constexpr std::make_integer_sequence<int, N> each_lane;
#pragma GCC unroll 8
  for (int round = 1; round < N; round *= 2) {
    Vec<C, N> mixed[N];
#pragma GCC unroll 32
    for (int pair = 0; pair < N / 2; ++pair) {
      if (round < part) {
        const int from = pair / (part / 2) * part + pair % (part / 2);
        mixed[2 * pair] = zip_within_parts<0>(rows[from], rows[from + part / 2], each_lane);
        mixed[2 * pair + 1] = zip_within_parts<1>(rows[from], rows[from + part / 2], each_lane);
      } else if constexpr (parts > 1) {
        const int from = pair / part * 2 * part + pair % part;
        mixed[pair] = unzip_parts<0>(rows[from], rows[from + part], each_lane);
        mixed[pair + N / 2] = unzip_parts<1>(rows[from], rows[from + part], each_lane);
      }
    }
#pragma GCC unroll 64
    for (int row = 0; row < N; ++row) rows[row] = mixed[row];
  }
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
