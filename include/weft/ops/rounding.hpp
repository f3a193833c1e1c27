#pragma once

#include <concepts>
#include <string_view>

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/compare.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/where.hpp"

// Signs, rounding, and division that rounds.
namespace weft {
namespace detail {

/// A function that is flat wherever it has a slope.
struct Stepwise {
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool plain_backward = true;

  static auto backward(const auto& grad) { return zeros_like(grad); }
  template <int operand>
  static auto backward(Wrt<operand>, const auto& grad) {
    return zeros_like(grad);
  }
};

struct Floor : Stepwise {
  static constexpr std::string_view name = "floor";
  static auto forward(const auto& x) { return floor(x); }
};
struct Ceil : Stepwise {
  static constexpr std::string_view name = "ceil";
  static auto forward(const auto& x) { return ceil(x); }
};
struct Round : Stepwise {
  static constexpr std::string_view name = "round";
  static auto forward(const auto& x) { return round(x); }
};
struct Trunc : Stepwise {
  static constexpr std::string_view name = "trunc";
  static auto forward(const auto& x) { return trunc(x); }
};
struct Sign : Stepwise {
  static constexpr std::string_view name = "sign";
  template <class V>
  static V forward(const V& x) {
    return where(x > 0, V(1), where(x < 0, V(-1), V(0)));
  }
};

struct Abs {
  static constexpr std::string_view name = "abs";

  static auto forward(const auto& x) { return abs(x); }
  static auto backward(const auto& grad, const auto& x) { return where(x > 0, grad, where(x < 0, -grad, 0)); }
};

/// a - b * trunc(a / b), computed exactly. The caller has ruled out an integer b of 0.
template <class V, class T = typename V::Lane>
V truncated_rest(V a, V b) {
  if constexpr (std::floating_point<T>) {
    return fmod(a, b);
  } else {
    // The unused lanes of a last vector hold 0, and the least integer overflows when divided by -1: both would trap.
    const V safe = where((b == 0) | (std::is_signed_v<T> ? b == -1 : b == 0), V(1), b);
    return a - a / safe * safe;
  }
}

struct Fmod {
  static constexpr std::string_view name = "fmod";
  static constexpr bool plain_backward = true;

  static auto forward(const auto& a, const auto& b) { return truncated_rest(a, b); }
  static auto backward(Wrt<0>, const auto& grad, const auto&...) { return grad; }
  static auto backward(Wrt<1>, const auto& grad, const auto& a, const auto& b) { return -grad * trunc(a / b); }
};

struct FloorDivide : Stepwise {
  static constexpr std::string_view name = "floor_divide";

  template <class V, class T = typename V::Lane>
  static auto forward(V a, V b) {
    const V rest = truncated_rest(a, b);
    const V borrow = where((rest != 0) & ((rest < 0) ^ (b < 0)), V(1), V(0));
    if constexpr (std::floating_point<T>) {
      return where(b == 0, a / b, round((a - rest) / b) - borrow);
    } else {
      const auto negates = std::is_signed_v<T> ? b == -1 : b == 0;
      return where(negates, -a, a / where((b == 0) | negates, V(1), b) - borrow);
    }
  }
};

struct Remainder {
  static constexpr std::string_view name = "remainder";
  static constexpr bool plain_backward = true;

  static auto forward(const auto& a, const auto& b) {
    const auto rest = truncated_rest(a, b);
    return where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest);
  }
  static auto backward(Wrt<0>, const auto& grad, const auto&...) { return grad; }
  static auto backward(Wrt<1>, const auto& grad, const auto& a, const auto& b) { return -grad * floor_divide(a, b); }
};

/// A compiled graph breaks here only if it has yet to compute `b`.
template <class T, class B>
void refuse_zero_divisor(std::string_view op, const B& b) {
  const auto divisors = as_tensor<T>(op, b);
  const ModeScope scope;
  if (!body(divisors).wrapped && !body(divisors).storage->is_pending()) {
    detach_recorder();
  }
  refuse_any(op, "'b' holds a 0, expected integers that are not.", divisors == 0);
}

template <class Rule, class A, class B>
auto divide_rounding(const A& a, const B& b) {
  using T = ElementAmong<A, B>;
  require_arithmetic<T>();
  if constexpr (!Floating<T>) refuse_zero_divisor<T>(Rule::name, b);
  return elementwise(Rule{}, a, b);
}

}  // namespace detail

auto abs(const TensorLike auto& x) { return elementwise(detail::Abs{}, x); }
/// -1, 0 or 1.
auto sign(const TensorLike auto& x) { return elementwise(detail::Sign{}, x); }
auto floor(const TensorLike auto& x) { return detail::elementwise_floating(detail::Floor{}, x); }
auto ceil(const TensorLike auto& x) { return detail::elementwise_floating(detail::Ceil{}, x); }
/// To the nearest integer, and ties to the even one.
auto round(const TensorLike auto& x) { return detail::elementwise_floating(detail::Round{}, x); }
auto trunc(const TensorLike auto& x) { return detail::elementwise_floating(detail::Trunc{}, x); }

/// Python's a // b.
template <class A, class B>
requires detail::Operands<A, B>
auto floor_divide(const A& a, const B& b) { return detail::divide_rounding<detail::FloorDivide>(a, b); }

/// Python's a % b, which has the sign of `b`.
template <class A, class B>
requires detail::Operands<A, B>
auto remainder(const A& a, const B& b) { return detail::divide_rounding<detail::Remainder>(a, b); }

/// C's remainder, which has the sign of `a`.
template <class A, class B>
requires detail::Operands<A, B>
auto fmod(const A& a, const B& b) { return detail::divide_rounding<detail::Fmod>(a, b); }

}  // namespace weft
