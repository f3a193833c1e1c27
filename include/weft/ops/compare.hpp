#pragma once

#include <string_view>

#include "weft/ops/elementwise.hpp"

// Comparisons, which give bool tensors, and the logic on those.
namespace weft {
namespace detail {

struct PredicateRule {
  static constexpr bool predicate = true;
};

struct Equal : PredicateRule {
  static constexpr std::string_view name = "eq";
  static auto forward(const auto& a, const auto& b) { return a == b; }
};
struct NotEqual : PredicateRule {
  static constexpr std::string_view name = "ne";
  static auto forward(const auto& a, const auto& b) { return a != b; }
};
struct Less : PredicateRule {
  static constexpr std::string_view name = "lt";
  static auto forward(const auto& a, const auto& b) { return a < b; }
};
struct LessEqual : PredicateRule {
  static constexpr std::string_view name = "le";
  static auto forward(const auto& a, const auto& b) { return a <= b; }
};

// A bool reaches a rule as a mask, in which true is -1, so its order is the other way round.
template <class Rule, class A, class B>
auto compare_order(const A& a, const B& b) {
  if constexpr (std::same_as<ElementAmong<A, B>, bool>) {
    return elementwise(Rule{}, b, a);
  } else {
    return elementwise(Rule{}, a, b);
  }
}

struct And {
  static constexpr std::string_view name = "logical_and";
  static auto forward(const auto& a, const auto& b) { return a & b; }
};
struct Or {
  static constexpr std::string_view name = "logical_or";
  static auto forward(const auto& a, const auto& b) { return a | b; }
};
struct Xor {
  static constexpr std::string_view name = "logical_xor";
  static auto forward(const auto& a, const auto& b) { return a ^ b; }
};
struct Not {
  static constexpr std::string_view name = "logical_not";
  static auto forward(const auto& x) { return ~x; }
};

template <class... X>
concept BitOperands = Operands<X...> && !Floating<ElementAmong<X...>>;

struct IsInf : PredicateRule {
  static constexpr std::string_view name = "isinf";
  static auto forward(const auto& x) { return (x == x) & (x - x != 0); }
};
struct IsFinite : PredicateRule {
  static constexpr std::string_view name = "isfinite";
  static auto forward(const auto& x) { return x - x == 0; }
};

}  // namespace detail

template <class A, class B>
requires detail::Operands<A, B>
auto operator==(const A& a, const B& b) { return elementwise(detail::Equal{}, a, b); }

template <class A, class B>
requires detail::Operands<A, B>
auto operator!=(const A& a, const B& b) { return elementwise(detail::NotEqual{}, a, b); }

template <class A, class B>
requires detail::Operands<A, B>
auto operator<(const A& a, const B& b) { return detail::compare_order<detail::Less>(a, b); }

template <class A, class B>
requires detail::Operands<A, B>
auto operator<=(const A& a, const B& b) { return detail::compare_order<detail::LessEqual>(a, b); }

template <class A, class B>
requires detail::Operands<A, B>
auto operator>(const A& a, const B& b) { return b < a; }

template <class A, class B>
requires detail::Operands<A, B>
auto operator>=(const A& a, const B& b) { return b <= a; }

// Logical on bools, and bitwise on integers.

template <class A, class B>
requires detail::BitOperands<A, B>
auto operator&(const A& a, const B& b) { return elementwise(detail::And{}, a, b); }

template <class A, class B>
requires detail::BitOperands<A, B>
auto operator|(const A& a, const B& b) { return elementwise(detail::Or{}, a, b); }

template <class A, class B>
requires detail::BitOperands<A, B>
auto operator^(const A& a, const B& b) { return elementwise(detail::Xor{}, a, b); }

template <detail::BitOperands X>
auto operator~(const X& x) {
  return elementwise(detail::Not{}, x);
}

// These take any element type, and count all but zero as true.
auto logical_and(const TensorLike auto& a, const TensorLike auto& b) { return cast<bool>(a) & cast<bool>(b); }
auto logical_or(const TensorLike auto& a, const TensorLike auto& b) { return cast<bool>(a) | cast<bool>(b); }
auto logical_xor(const TensorLike auto& a, const TensorLike auto& b) { return cast<bool>(a) ^ cast<bool>(b); }
auto logical_not(const TensorLike auto& x) { return ~cast<bool>(x); }
auto operator!(const TensorLike auto& x) { return logical_not(x); }

auto isnan(const TensorLike auto& x) { return elementwise(detail::NotEqual{}, x, x); }
auto isinf(const TensorLike auto& x) { return elementwise(detail::IsInf{}, x); }
/// Neither infinite nor NaN.
auto isfinite(const TensorLike auto& x) { return elementwise(detail::IsFinite{}, x); }

}  // namespace weft
