#pragma once

#include <string_view>

#include "weft/tensor/dispatch.hpp"

namespace weft::detail {

/// a + b for tensors of one shape. The engine adds up gradients with it; the operator is in ops/arithmetic.hpp.
struct Add {
  static constexpr std::string_view name = "add";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool pointwise = true;

  struct Formula {
    auto operator()(auto a, auto b) const { return a + b; }
  };

  LayoutKind layout;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& a, const DynTensor<T>& b) const {
    return map<T>(layout, Formula{}, a, b);
  }

  void backward(InputGrads& result, const auto& grad) const {
    result.set(0, grad);
    result.set(1, grad);
  }
};

}  // namespace weft::detail
