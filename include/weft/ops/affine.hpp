#pragma once

#include <string_view>

#include "weft/core/mistakes.hpp"
#include "weft/tensor/op.hpp"

namespace weft::detail {

/// x * scale + shift. One op serves negation, and sums, differences and products with a number. All are exact, as
/// multiplying by 1 and adding -0 change nothing.
template <class T>
struct Affine {
  static constexpr std::string_view name = "scale_shift";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool pointwise = true;
  static constexpr Compute<T> no_shift = -Compute<T>{0};

  struct Formula {
    Compute<T> scale, shift;
    auto operator()(auto x) const { return fma(x, scale, shift); }
  };

  Formula formula;
  LayoutKind layout;

  DynTensor<T> forward(const DynTensor<T>& x) const { return map<T>(layout, formula, x); }

  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    if (formula.scale == 1) return result.set(0, grad);
    result.set(0, dispatch<DynTensor<T>>(Affine{{formula.scale, no_shift}, grad.layout()}, grad));
  }
};

template <class T, class L>
Tensor<T, DenseOf<L>> affine(const Tensor<T, L>& x, Compute<T> scale, Compute<T> shift = Affine<T>::no_shift) {
  require_arithmetic<T>();
  return dispatch<Tensor<T, DenseOf<L>>>(Affine<T>{{scale, shift}, kind(x)}, x);
}

}  // namespace weft::detail
