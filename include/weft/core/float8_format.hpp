#pragma once

#include <cstdint>

namespace weft::detail {

/// A sign, an exponent and `fraction_bits` in one byte. As in half.hpp, `Bits` holds 32-bit unsigned lanes and `Real`
/// float lanes, as scalars or as SIMD vectors. No step goes through a denormal float.
template <int fraction_bits, bool has_infinity>
struct Float8Format {
  static constexpr std::uint32_t bias = (1U << (6 - fraction_bits)) - 1;
  static constexpr int shift = 23 - fraction_bits;
  static constexpr std::uint32_t rebias = (127U - bias) << 23;
  /// The least code that is not finite.
  static constexpr std::uint32_t first_special = has_infinity ? 0x80U - (1U << fraction_bits) : 0x7FU;
  /// Floats from here on are as far apart as this format's subnormals: adding it lines the two up, and rounds.
  static constexpr std::uint32_t anchor_bits = (127U + 24U - bias - fraction_bits) << 23;
  static constexpr float anchor = __builtin_bit_cast(float, anchor_bits);

  template <class Real, class Bits>
  [[gnu::always_inline]] static constexpr Real widen(Bits code) {
    const Bits size = code & 0x7FU;
    const Bits subnormal = __builtin_bit_cast(Bits, Real(__builtin_bit_cast(Real, Bits(size | anchor_bits)) - anchor));
    const Bits finite = size < (1U << fraction_bits) ? subnormal : (size << shift) + rebias;
    const Bits magnitude = size >= first_special ? (size << shift) | 0x7F800000U : finite;
    return __builtin_bit_cast(Real, Bits(magnitude | ((code & 0x80U) << 24)));
  }

  /// To nearest, ties to even. What is too large becomes infinity, or the largest value if there is none.
  template <class Bits, class Real>
  [[gnu::always_inline]] static constexpr Bits narrow(Real value) {
    const Bits bits = __builtin_bit_cast(Bits, value);
    const Bits size = bits & 0x7FFFFFFFU;
    const Bits subnormal = __builtin_bit_cast(Bits, Real(__builtin_bit_cast(Real, size) + anchor)) - anchor_bits;
    const Bits normal = (size - rebias + ((1U << (shift - 1)) - 1) + ((size >> shift) & 1U)) >> shift;
    const Bits rounded = size < rebias + (1U << 23) ? subnormal : normal;
    const Bits most = Bits{} + (has_infinity ? first_special : first_special - 1), nan = Bits{} + 0x7FU;
    const Bits capped = rounded < most ? rounded : most;
    return (size > 0x7F800000U ? nan : capped) | ((bits >> 24) & 0x80U);
  }
};

using E4M3Format = Float8Format<3, false>;
using E5M2Format = Float8Format<2, true>;

}  // namespace weft::detail
