#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "weft/core/float8_format.hpp"

namespace weft {
namespace detail {

/// An 8-bit storage type. It widens to float by itself, and narrows only when asked, by way of float.
template <class F>
struct Float8Number {
  using Format = F;

  constexpr Float8Number() = default;
  template <class T>
  requires std::is_convertible_v<T, float>
  constexpr explicit Float8Number(T value)
      : bits(static_cast<std::uint8_t>(Format::template narrow<std::uint32_t>(static_cast<float>(value)))) {}

  static constexpr Float8Number from_bits(std::uint8_t code) { return __builtin_bit_cast(Float8Number, code); }
  /// The largest finite value.
  static constexpr Float8Number max() { return from_bits(Format::first_special - 1); }
  constexpr operator float() const { return Format::template widen<float>(std::uint32_t{bits}); }

  std::uint8_t bits;
};

}  // namespace detail

/// PyTorch's float8_e4m3fn: 4 significant bits, up to 448. It has no infinity, and larger values saturate.
using e4m3 = detail::Float8Number<detail::E4M3Format>;
/// PyTorch's float8_e5m2: 3 significant bits, up to 57344, and then infinity.
using e5m2 = detail::Float8Number<detail::E5M2Format>;

template <class T>
concept Float8Scalar = std::same_as<T, e4m3> || std::same_as<T, e5m2>;

}  // namespace weft
