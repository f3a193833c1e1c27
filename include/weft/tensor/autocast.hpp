#pragma once

#include <concepts>

#include "weft/core/element.hpp"
#include "weft/cpu/bf16_kernels.hpp"
#include "weft/tensor/modes.hpp"

namespace weft {

/// `Autocast<bf16> mixed;` or `Autocast<f16>` makes matmul, linear, einsum, convolutions and attention of float tensors
/// round their operands to that type and sum in float, on this thread, until the end of the scope. No type changes, and
/// each op's backward works as its forward did. `Autocast<bf16> exact(false);` turns it off again for an inner scope.
template <class Narrow>
class Autocast {
  static_assert(std::is_same_v<Narrow, bf16> || std::is_same_v<Narrow, f16>,
                "weft::Autocast rounds to bf16 or f16 only.");

 public:
  [[nodiscard]] explicit Autocast(bool enabled = true) : previous_(detail::modes.autocast) {
    if constexpr (detail::Half<Narrow>) {
      detail::modes.autocast = enabled ? detail::kernels::autocast_kernels<Narrow>() : nullptr;
    }
  }
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast() { detail::modes.autocast = previous_; }

 private:
  const detail::AutocastKernels* previous_;
};

inline bool is_autocast_enabled() { return detail::modes.autocast != nullptr; }

namespace detail {

/// How a product of tensors that hold T rounds its operands, or null if it does not.
template <class T>
const AutocastKernels* rounding_for() {
  if constexpr (std::same_as<T, bf16>) return kernels::autocast_kernels<T>();
  return std::same_as<T, float> ? modes.autocast : nullptr;
}

/// The type in which a GPU multiplies tensors that hold `stored`.
inline DType factor_type(DType stored) {
  return stored == DType::f32 && modes.autocast ? modes.autocast->narrow : stored;
}

}  // namespace detail
}  // namespace weft
