#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

namespace weft {
namespace detail {

// The conversions are written once, for scalars and for SIMD vectors: `Bits` holds 32-bit unsigned lanes and `Real`
// float lanes. Narrowing rounds to nearest, ties to even, and keeps infinities and NaN.

struct BrainFormat {
  static constexpr int mantissa_bits = 7;

  template <class Real, class Bits>
  [[gnu::always_inline]] static constexpr Real widen(Bits code) {
    return __builtin_bit_cast(Real, Bits(code << 16));
  }

  template <class Bits, class Real>
  [[gnu::always_inline]] static constexpr Bits narrow(Real value) {
    const Bits bits = __builtin_bit_cast(Bits, value);
    const Bits rounded = (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
    return (bits & 0x7FFFFFFFU) > 0x7F800000U ? (bits >> 16) | 0x40U : rounded;
  }
};

struct IeeeHalfFormat {
  static constexpr int mantissa_bits = 10;
  static constexpr std::uint32_t rebias = (127U - 15U) << 23;
  // Floats from 0.5 to 1 are 2^-24 apart, as subnormal halves are: adding 0.5 lines the two up and does the rounding.
  static constexpr std::uint32_t one_half = 0x3F000000U;

  template <class Real, class Bits>
  [[gnu::always_inline]] static constexpr Real widen(Bits code) {
    const Bits size = code & 0x7FFFU;
    const Bits subnormal = __builtin_bit_cast(Bits, Real(__builtin_bit_cast(Real, Bits(size | one_half)) - 0.5F));
    const Bits finite = size < 0x400U ? subnormal : (size << 13) + rebias;
    const Bits magnitude = size >= 0x7C00U ? (size << 13) | 0x7F800000U : finite;
    return __builtin_bit_cast(Real, Bits(magnitude | ((code & 0x8000U) << 16)));
  }

  template <class Bits, class Real>
  [[gnu::always_inline]] static constexpr Bits narrow(Real value) {
    const Bits bits = __builtin_bit_cast(Bits, value);
    const Bits size = bits & 0x7FFFFFFFU;
    const Bits subnormal = __builtin_bit_cast(Bits, Real(__builtin_bit_cast(Real, size) + 0.5F)) - one_half;
    const Bits normal = (size - rebias + 0xFFFU + ((size >> 13) & 1U)) >> 13;
    const Bits infinite = Bits{} + 0x7C00U;
    const Bits special = size > 0x7F800000U ? infinite | 0x200U : infinite;
    const Bits finite = size < 0x38800000U ? subnormal : normal;                 // below 2^-14
    return (size >= 0x47800000U ? special : finite) | ((bits >> 16) & 0x8000U);  // 2^16 and up
  }
};

/// A 16-bit storage type. It widens to float by itself, and narrows only when asked.
template <class F>
struct Float16 {
  using Format = F;

  constexpr Float16() = default;
  template <class T>
  requires std::is_convertible_v<T, float>
  constexpr explicit Float16(T value)
      : bits(static_cast<std::uint16_t>(Format::template narrow<std::uint32_t>(static_cast<float>(value)))) {}

  static constexpr Float16 from_bits(std::uint16_t code) { return __builtin_bit_cast(Float16, code); }
  constexpr operator float() const { return Format::template widen<float>(std::uint32_t{bits}); }

  std::uint16_t bits;
};

}  // namespace detail

/// bfloat16: float's range, with 8 significant bits.
using bf16 = detail::Float16<detail::BrainFormat>;
/// IEEE half precision: 11 significant bits, up to 65504.
using f16 = detail::Float16<detail::IeeeHalfFormat>;

}  // namespace weft

/// Without this, the limits of bf16 and f16 would all read as 0.
template <class Format>
class std::numeric_limits<weft::detail::Float16<Format>> : public std::numeric_limits<float> {
  using T = weft::detail::Float16<Format>;
  static constexpr int mantissa_bits = Format::mantissa_bits, bias = (1 << (14 - mantissa_bits)) - 1;
  static constexpr int infinity_code = (2 * bias + 1) << mantissa_bits;

 public:
  static constexpr int digits = mantissa_bits + 1, digits10 = mantissa_bits * 3 / 10,
                       max_digits10 = digits * 3 / 10 + 2;
  static constexpr int min_exponent = 2 - bias, max_exponent = bias + 1;
  static constexpr int min_exponent10 = (1 - bias) * 3 / 10, max_exponent10 = max_exponent * 3 / 10;
  static constexpr bool is_iec559 = false;

  static constexpr T min() { return T::from_bits(1 << mantissa_bits); }
  static constexpr T max() { return T::from_bits(infinity_code - 1); }
  static constexpr T lowest() { return T::from_bits(0x8000 | (infinity_code - 1)); }
  static constexpr T epsilon() { return T::from_bits((bias - mantissa_bits) << mantissa_bits); }
  static constexpr T round_error() { return T(0.5F); }
  static constexpr T infinity() { return T::from_bits(infinity_code); }
  static constexpr T quiet_NaN() { return T::from_bits(infinity_code | 1 << (mantissa_bits - 1)); }
  static constexpr T signaling_NaN() { return T::from_bits(infinity_code | 1); }
  static constexpr T denorm_min() { return T::from_bits(1); }
};
