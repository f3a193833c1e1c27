#pragma once

#include <concepts>

#include "weft/core/half.hpp"
#include "weft/cpu/bf16_kernels.hpp"
#include "weft/tensor/modes.hpp"

namespace weft {

/// `Autocast<bf16> mixed;` makes matmul, linear, einsum, convolutions and attention of float tensors round their
/// operands to bf16 and sum in float, on this thread, until the end of the scope. No type changes, and each op's
/// backward works as its forward did. `Autocast<bf16> exact(false);` turns it off again for an inner scope.
template <class Narrow>
class Autocast {
  static_assert(std::same_as<Narrow, bf16>, "weft::Autocast rounds to bf16 only. For f16, cast the model instead.");

 public:
  [[nodiscard]] explicit Autocast(bool enabled = true) : previous_(detail::modes.autocast) {
    if constexpr (std::same_as<Narrow, bf16>) {
      detail::modes.autocast = enabled ? &detail::kernels::autocast_kernels<Narrow> : nullptr;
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
  if constexpr (std::same_as<T, bf16>) return &kernels::autocast_kernels<T>;
  return std::same_as<T, float> ? modes.autocast : nullptr;
}

}  // namespace detail
}  // namespace weft
