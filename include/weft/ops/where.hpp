#pragma once

#include <string_view>

#include "weft/ops/elementwise.hpp"

namespace weft {
namespace detail {

struct Where {
  static constexpr std::string_view name = "where";
  static constexpr Saves saves = Saves::index_inputs;
  static constexpr bool plain_backward = true;

  static auto forward(const auto& condition, const auto& a, const auto& b) { return where(condition, a, b); }
  static auto backward(Wrt<1>, const auto& grad, const auto& condition, const auto&...) {
    return where(condition, grad, 0);
  }
  static auto backward(Wrt<2>, const auto& grad, const auto& condition, const auto&...) {
    return where(condition, 0, grad);
  }
};

struct MaskedFill {
  static constexpr std::string_view name = "masked_fill_";
  static auto forward(const auto& x, const auto& mask, const auto& value) { return where(mask, value, x); }
};

/// Two numbers give floats if either is floating, and else int64_t.
template <class A, class B>
using WhereElement = ElementAmong<A, B, Tensor<std::conditional_t<std::integral<A> && std::integral<B>, i64, float>>>;

}  // namespace detail

/// `a` where `condition` holds, and `b` elsewhere. All three broadcast, and `a` and `b` may be numbers.
template <LayoutPolicy Layout, detail::TensorOrScalar A, detail::TensorOrScalar B>
auto where(const Tensor<bool, Layout>& condition, const A& a, const B& b) {
  using T = detail::WhereElement<A, B>;
  if constexpr (detail::require_same_elements<T, detail::ElementAmong<B, Tensor<T>>>()) {
    return detail::apply_rule<T>(detail::Where{}, condition, detail::as_tensor<T>("where", a, condition.device()),
                                 detail::as_tensor<T>("where", b, condition.device()));
  } else {
    return Tensor<T>();
  }
}

/// `x` with `value` wherever `mask`, which broadcasts to it, is true.
template <Element T, LayoutPolicy Layout, LayoutPolicy MaskLayout>
auto masked_fill(const Tensor<T, Layout>& x, const Tensor<bool, MaskLayout>& mask, Scalar auto value) {
  detail::lined_up("masked_fill", mask.shape(), x.shape());
  return where(mask, value, x);
}

template <Element T, LayoutPolicy Layout, LayoutPolicy MaskLayout>
Tensor<T, Layout> masked_fill_(const Tensor<T, Layout>& x, const Tensor<bool, MaskLayout>& mask, Scalar auto value) {
  const detail::ForwardFormula<detail::MaskedFill> fill{};
  detail::update<T>("masked_fill_", x, fill, mask, detail::as_tensor<T>("masked_fill_", value, x.device()));
  return x;
}

}  // namespace weft
