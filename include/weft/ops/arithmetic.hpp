#pragma once

#include <string_view>

#include "weft/ops/affine.hpp"
#include "weft/ops/elementwise.hpp"

// + - * / on tensors that broadcast, with a number on either side.
namespace weft {
namespace detail {

struct Sub {
  static constexpr std::string_view name = "sub";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool plain_backward = true;

  static auto forward(const auto& a, const auto& b) { return a - b; }
  static auto backward(Wrt<0>, const auto& grad) { return grad; }
  static auto backward(Wrt<1>, const auto& grad) { return -grad; }
};

struct Mul {
  static constexpr std::string_view name = "mul";
  static constexpr Saves saves = Saves::other_inputs;
  static constexpr bool plain_backward = true;

  static auto forward(const auto& a, const auto& b) { return a * b; }
  static auto backward(Wrt<0>, const auto& grad, const auto& /*a*/, const auto& b) { return grad * b; }
  static auto backward(Wrt<1>, const auto& grad, const auto& a, const auto& /*b*/) { return grad * a; }
};

struct Div {
  static constexpr std::string_view name = "div";
  static constexpr bool plain_backward = true;

  static auto forward(const auto& a, const auto& b) { return a / b; }
  static auto backward(Wrt<0>, const auto& grad, const auto& /*a*/, const auto& b) { return grad / b; }
  static auto backward(Wrt<1>, const auto& grad, const auto& a, const auto& b) { return -grad * (a / b / b); }
};

/// number / x for the 16-bit types, so that the number need not be rounded to 16 bits.
struct NumberOver {
  static constexpr std::string_view name = "div";
  double number;

  auto forward(const auto& x) const { return number / x; }
  auto backward(const auto& grad, const auto& x) const { return -grad * (number / x / x); }
};

/// A 16-bit tensor is multiplied by the reciprocal, so that the divisor need not be rounded to 16 bits.
template <class T, class B>
concept DividesByReciprocal = Half<T> && Scalar<B>;

}  // namespace detail

template <Element T, LayoutPolicy Layout>
auto operator-(const Tensor<T, Layout>& x) {
  return detail::affine(x, static_cast<detail::Compute<T>>(-1));
}

template <class A, class B>
requires detail::Operands<A, B>
auto operator+(const A& a, const B& b) {
  using T = detail::ElementAmong<A, B>;
  if constexpr (Scalar<A>) {
    return b + a;
  } else if constexpr (Scalar<B>) {
    return detail::affine(a, 1, detail::scalar_as<T>("add", b));
  } else if constexpr (detail::require_arithmetic<T, typename B::value_type>()) {
    return detail::pointwise_call<T>(detail::Add{}, a, b);
  } else {
    return Tensor<detail::LikelierElement<T, typename B::value_type>>();
  }
}

template <class A, class B>
requires detail::Operands<A, B>
auto operator-(const A& a, const B& b) {
  using T = detail::ElementAmong<A, B>;
  if constexpr (Scalar<A>) {
    return detail::affine(b, static_cast<detail::Compute<T>>(-1), detail::scalar_as<T>("sub", a));
  } else if constexpr (Scalar<B>) {
    return detail::affine(a, 1, static_cast<detail::Compute<T>>(-detail::scalar_as<T>("sub", b)));
  } else if constexpr (detail::require_arithmetic<T, typename B::value_type>()) {
    return elementwise(detail::Sub{}, a, b);
  } else {
    return Tensor<detail::LikelierElement<T, typename B::value_type>>();
  }
}

template <class A, class B>
requires detail::Operands<A, B>
auto operator*(const A& a, const B& b) {
  using T = detail::ElementAmong<A, B>;
  if constexpr (Scalar<A>) {
    return b * a;
  } else if constexpr (Scalar<B>) {
    return detail::affine(a, detail::scalar_as<T>("mul", b));
  } else if constexpr (detail::require_arithmetic<T, typename B::value_type>()) {
    return elementwise(detail::Mul{}, a, b);
  } else {
    return Tensor<detail::LikelierElement<T, typename B::value_type>>();
  }
}

template <class A, class B>
requires detail::Operands<A, B>
auto operator/(const A& a, const B& b) {
  using T = detail::ElementAmong<A, B>;
  if constexpr (!detail::require_true_division<T>()) {
    return Tensor<float>();
  } else if constexpr (detail::DividesByReciprocal<T, B>) {
    return a * (1 / static_cast<double>(b));
  } else if constexpr (detail::Half<T> && Scalar<A>) {
    return elementwise(detail::NumberOver{static_cast<double>(a)}, b);
  } else {
    return elementwise(detail::Div{}, a, b);
  }
}

template <Element T, LayoutPolicy Layout, detail::TensorOrScalar B>
Tensor<T, Layout> operator+=(const Tensor<T, Layout>& a, const B& b) {
  if constexpr (Scalar<B>) {
    detail::update<T>("add_", a, typename detail::Affine<T>::Formula{1, detail::scalar_as<T>("add_", b)});
  } else if constexpr (detail::require_arithmetic<T, typename B::value_type>()) {
    detail::update<T>("add_", a, detail::Add::Formula{}, b);
  }
  return a;
}

template <Element T, LayoutPolicy Layout, detail::TensorOrScalar B>
Tensor<T, Layout> operator-=(const Tensor<T, Layout>& a, const B& b) {
  if constexpr (Scalar<B>) {
    return a += static_cast<detail::Compute<T>>(-detail::scalar_as<T>("sub_", b));
  } else {
    detail::require_arithmetic<T>();
    return elementwise_(detail::Sub{}, a, b);
  }
}

template <Element T, LayoutPolicy Layout, detail::TensorOrScalar B>
Tensor<T, Layout> operator*=(const Tensor<T, Layout>& a, const B& b) {
  detail::require_arithmetic<T>();
  if constexpr (Scalar<B>) {
    using Affine = detail::Affine<T>;
    detail::update<T>("mul_", a, typename Affine::Formula{detail::scalar_as<T>("mul_", b), Affine::no_shift});
    return a;
  } else {
    return elementwise_(detail::Mul{}, a, b);
  }
}

template <Element T, LayoutPolicy Layout, detail::TensorOrScalar B>
Tensor<T, Layout> operator/=(const Tensor<T, Layout>& a, const B& b) {
  if constexpr (detail::DividesByReciprocal<T, B>) {
    return a *= 1 / static_cast<double>(b);
  } else {
    if constexpr (detail::require_true_division<T>()) elementwise_(detail::Div{}, a, b);
    return a;
  }
}

namespace detail {

/// `x[ids] += 1` writes to `x` in Python. Here it would write to a copy that nobody sees again.
template <class T, class L>
const Tensor<T, L>& seen_elsewhere(std::string_view op, const Tensor<T, L>& temporary) {
  const int graphs = body(temporary).storage->is_pending() ? 1 : 0;
  if (is_exclusive(body(temporary), graphs) && !temporary.requires_grad()) {
    fail(op, {"got a temporary copy, such as x[ids] or x[mask], so the write would be lost.\nUse index_put_."});
  }
  return temporary;
}

}  // namespace detail

template <Element T, LayoutPolicy Layout>
auto operator+=(Tensor<T, Layout>&& a, const detail::TensorOrScalar auto& b) {
  return detail::seen_elsewhere("add_", a) += b;
}
template <Element T, LayoutPolicy Layout>
auto operator-=(Tensor<T, Layout>&& a, const detail::TensorOrScalar auto& b) {
  return detail::seen_elsewhere("sub_", a) -= b;
}
template <Element T, LayoutPolicy Layout>
auto operator*=(Tensor<T, Layout>&& a, const detail::TensorOrScalar auto& b) {
  return detail::seen_elsewhere("mul_", a) *= b;
}
template <Element T, LayoutPolicy Layout>
auto operator/=(Tensor<T, Layout>&& a, const detail::TensorOrScalar auto& b) {
  return detail::seen_elsewhere("div_", a) /= b;
}

}  // namespace weft
