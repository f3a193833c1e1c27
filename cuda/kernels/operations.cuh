#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/runs.cuh"
#include "weft/core/float8_format.hpp"
#include "weft/gpu/traced.hpp"

// What each Operation does to the values of one thread, with the special values that kernels::Vec gives.
namespace weft::detail::gpu::formulas {

/// A value for each element of a run. A Word holds the bits of a real number or of a signed integer, as wide as itself.
template <class Word, int length>
struct Values {
  using Real = std::conditional_t<sizeof(Word) == 4, float, double>;
  using Signed = std::make_signed_t<Word>;
  static constexpr bool wide = sizeof(Word) == 8;

  /// Replaces each value x with f(x, others...), which sees them all as Ts.
  template <class T, class F, class... Others>
  WEFT_INLINE void update(const F& f, const Others&... others) {
    WEFT_UNROLL
    for (int k = 0; k < length; ++k) {
      at[k] = word_of(f(__builtin_bit_cast(T, at[k]), __builtin_bit_cast(T, others.at[k])...));
    }
  }

  /// A bool becomes a mask.
  template <class T>
  WEFT_INLINE static Word word_of(T value) {
    if constexpr (std::is_same_v<T, bool>) {
      return value ? ~Word{} : Word{};
    } else if constexpr (std::is_floating_point_v<T>) {
      return __builtin_bit_cast(Word, static_cast<Real>(value));
    } else {
      return static_cast<Word>(value);
    }
  }

  Word at[length];
};

/// What does not fit, and NaN, become the least value, as on x86.
template <class Integer, class Real>
WEFT_INLINE Integer truncated(Real x) {
  constexpr Integer least = std::numeric_limits<Integer>::min();
  return std::fabs(x) < -static_cast<Real>(least) ? static_cast<Integer>(x) : least;
}

/// The functions that are too long, or too rare, to be compiled once for each element of a run.
template <class Real>
WEFT_OUT_OF_LINE Real rare_function(Operation operation, Real x, Real y) {
  switch (operation) {
    case Operation::expm1:
      return std::expm1(x);
    case Operation::log1p:
      return std::log1p(x);
    case Operation::erfc:
      return std::erfc(x);
    case Operation::sinh:
      return std::sinh(x);
    case Operation::cosh:
      return std::cosh(x);
    case Operation::sin:
      return std::sin(x);
    case Operation::cos:
      return std::cos(x);
    case Operation::tan:
      return std::tan(x);
    case Operation::asin:
      return std::asin(x);
    case Operation::acos:
      return std::acos(x);
    case Operation::atan:
      return std::atan(x);
    case Operation::atan2:
      return std::atan2(x, y);
    case Operation::pow:
      return std::pow(x, y);
    case Operation::fmod:
      return std::fmod(x, y);
    case Operation::copysign:
      return std::copysign(x, y);
    case Operation::round:
      return std::rint(x);
    case Operation::floor:
      return std::floor(x);
    case Operation::ceil:
      return std::ceil(x);
    default:
      return std::trunc(x);
  }
}

template <class Real>
WEFT_INLINE Real logistic(Real x) {
  const Real small = std::exp(-std::fabs(x));
  return (x < 0 ? small : Real{1}) / (small + 1);
}

/// a = operation(a, b, c), on real numbers.
template <class V>
WEFT_INLINE void apply_to_reals(Operation operation, LaneType result, V& a, const V& b, const V& c) {
  using T = typename V::Real;
  using Code = std::uint32_t;
  const auto unary = [&](const auto& f) { a.template update<T>(f); };
  const auto binary = [&](const auto& f) { a.template update<T>(f, b); };
  switch (operation) {
    case Operation::negate:
      return unary([](T x) { return -x; });
    case Operation::add:
      return binary([](T x, T y) { return x + y; });
    case Operation::subtract:
      return binary([](T x, T y) { return x - y; });
    case Operation::multiply:
      return binary([](T x, T y) { return x * y; });
    case Operation::divide:
      return binary([](T x, T y) { return x / y; });
    case Operation::fma:
      return a.template update<T>([](T x, T y, T z) { return std::fma(x, y, z); }, b, c);
    case Operation::min:
      return binary([](T x, T y) { return x < y ? x : y; });
    case Operation::max:
      return binary([](T x, T y) { return x > y ? x : y; });
    case Operation::abs:
      return unary([](T x) { return std::fabs(x); });
    case Operation::equal:
      return binary([](T x, T y) { return x == y; });
    case Operation::not_equal:
      return binary([](T x, T y) { return x != y; });
    case Operation::less:
      return binary([](T x, T y) { return x < y; });
    case Operation::less_equal:
      return binary([](T x, T y) { return x <= y; });
    case Operation::sqrt:
      return unary([](T x) { return std::sqrt(x); });
    case Operation::exp:
      return unary([](T x) { return std::exp(x); });
    case Operation::log:
      return unary([](T x) { return std::log(x); });
    case Operation::tanh:
      return unary([](T x) { return std::tanh(x); });
    case Operation::sigmoid:
      return unary([](T x) { return logistic(x); });
    case Operation::erf:
      return unary([](T x) { return std::erf(x); });
    case Operation::to_e4m3:
      return unary([](T x) { return E4M3Format::narrow<Code>(static_cast<float>(x)); });
    case Operation::to_e5m2:
      return unary([](T x) { return E5M2Format::narrow<Code>(static_cast<float>(x)); });
    case Operation::convert:
      if (result == LaneType::f32 || result == LaneType::f64) return;
      if (V::wide && result == LaneType::i64) return unary([](T x) { return truncated<typename V::Signed>(x); });
      return unary([](T x) { return truncated<std::int32_t>(x); });
    default:
      return binary([=](T x, T y) { return rare_function(operation, x, y); });
  }
}

/// Neither a divisor of 0, which the op has refused, nor the least value over -1 may trap.
template <class Signed>
WEFT_OUT_OF_LINE Signed quotient(Signed x, Signed y) {
  if (y == -1) return static_cast<Signed>(0 - static_cast<std::make_unsigned_t<Signed>>(x));
  return y == 0 ? 0 : x / y;
}

/// The same on integers and masks. Arithmetic wraps.
template <class V>
WEFT_INLINE void apply_to_integers(Operation operation, LaneType result, V& a, const V& b, const V& c) {
  using S = typename V::Signed;
  using U = std::make_unsigned_t<S>;
  const auto on_bits = [&](const auto& f) { a.template update<U>(f, b, c); };
  const auto on_numbers = [&](const auto& f) { a.template update<S>(f, b); };
  switch (operation) {
    case Operation::select:
      return on_bits([](U mask, U x, U y) { return mask != 0 ? x : y; });
    case Operation::negate:
      return on_bits([](U x, U, U) { return 0 - x; });
    case Operation::add:
      return on_bits([](U x, U y, U) { return x + y; });
    case Operation::subtract:
      return on_bits([](U x, U y, U) { return x - y; });
    case Operation::multiply:
      return on_bits([](U x, U y, U) { return x * y; });
    case Operation::fma:
      return on_bits([](U x, U y, U z) { return x * y + z; });
    case Operation::bit_not:
      return on_bits([](U x, U, U) { return ~x; });
    case Operation::bit_and:
      return on_bits([](U x, U y, U) { return x & y; });
    case Operation::bit_or:
      return on_bits([](U x, U y, U) { return x | y; });
    case Operation::bit_xor:
      return on_bits([](U x, U y, U) { return x ^ y; });
    case Operation::shift_left:
      return on_bits([](U x, U bits, U) { return x << bits; });
    case Operation::shift_right:
      return on_numbers([](S x, S bits) { return x >> bits; });
    case Operation::divide:
      return on_numbers([](S x, S y) { return quotient(x, y); });
    case Operation::min:
      return on_numbers([](S x, S y) { return x < y ? x : y; });
    case Operation::max:
      return on_numbers([](S x, S y) { return x > y ? x : y; });
    case Operation::abs:
      return on_numbers([](S x, S) { return x < 0 ? 0 - static_cast<U>(x) : static_cast<U>(x); });
    case Operation::equal:
      return on_numbers([](S x, S y) { return x == y; });
    case Operation::not_equal:
      return on_numbers([](S x, S y) { return x != y; });
    case Operation::less:
      return on_numbers([](S x, S y) { return x < y; });
    case Operation::less_equal:
      return on_numbers([](S x, S y) { return x <= y; });
    case Operation::from_e4m3:
      return on_numbers([](S x, S) { return E4M3Format::widen<float>(static_cast<std::uint32_t>(x)); });
    case Operation::from_e5m2:
      return on_numbers([](S x, S) { return E5M2Format::widen<float>(static_cast<std::uint32_t>(x)); });
    default:
      if (result == LaneType::f32) on_numbers([](S x, S) { return static_cast<float>(x); });
      if (V::wide && result == LaneType::f64) on_numbers([](S x, S) { return static_cast<double>(x); });
  }
}

/// Rounds or wraps values that were worked out in a wider type.
template <class V>
WEFT_INLINE void fit(LaneType type, V& values) {
  using S = typename V::Signed;
  if constexpr (V::wide) {
    if (type == LaneType::f32) values.template update<double>([](double x) { return static_cast<float>(x); });
    if (type == LaneType::i32) values.template update<S>([](S x) { return static_cast<std::int32_t>(x); });
  }
  if (type < LaneType::u8) return;
  const S sign = type == LaneType::i8 ? 0x80 : 0;
  values.template update<S>([=](S x) { return ((x & 0xFF) ^ sign) - sign; });
}

}  // namespace weft::detail::gpu::formulas
