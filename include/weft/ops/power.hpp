#pragma once

#include <concepts>
#include <string_view>

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/compare.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/exponential.hpp"
#include "weft/ops/where.hpp"

// Roots and powers.
namespace weft {
namespace detail {

struct Sqrt {
  static constexpr std::string_view name = "sqrt";
  static constexpr Saves saves = Saves::output;

  static auto forward(const auto& x) { return sqrt(x); }
  static auto backward(const auto& grad, const auto& y) { return grad / (y * 2); }
};

struct Rsqrt {
  static constexpr std::string_view name = "rsqrt";
  static constexpr Saves saves = Saves::output;

  static auto forward(const auto& x) { return 1 / sqrt(x); }
  static auto backward(const auto& grad, const auto& y) { return grad * y * y * y * -0.5; }
};

struct Square {
  static constexpr std::string_view name = "square";

  static auto forward(const auto& x) { return x * x; }
  static auto backward(const auto& grad, const auto& x) { return grad * x * 2; }
};

struct Reciprocal {
  static constexpr std::string_view name = "reciprocal";
  static constexpr Saves saves = Saves::output;

  static auto forward(const auto& x) { return 1 / x; }
  static auto backward(const auto& grad, const auto& y) { return -grad * y * y; }
};

struct Pow {
  static constexpr std::string_view name = "pow";

  static auto forward(const auto& a, const auto& b) { return pow(a, b); }
  static auto backward(Wrt<0>, const auto& grad, const auto& a, const auto& b) {
    return where(b == 0, 0, grad * b * pow(a, b - 1));
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& a, const auto& b) {
    return where((a == 0) & (b >= 0), 0, grad * pow(a, b) * log(a));
  }
};

/// A power whose exponent is a number. The usual exponents need no logarithm.
struct PowNumber {
  static constexpr std::string_view name = "pow";

  double exponent;

  template <class V, class T = typename V::Lane>
  V forward(V x) const {
    if constexpr (std::floating_point<T>) {
      if (exponent == 0.5) return sqrt(x);
      if (exponent == -0.5) return 1 / sqrt(x);
      if (!(exponent >= -4 && exponent <= 4) || exponent != static_cast<int>(exponent)) {
        return pow(x, V(exponent));
      }
      if (exponent < 0) x = 1 / x;
    }
    V result = 1;
    for (auto bits = static_cast<Index>(exponent < 0 ? -exponent : exponent); bits != 0; bits >>= 1, x *= x) {
      if ((bits & 1) != 0) result *= x;
    }
    return result;
  }
  auto forward(const TensorLike auto& x) const { return elementwise(*this, x); }

  auto backward(const auto& grad, const auto& x) const {
    return grad * PowNumber{exponent == 0 ? 0 : exponent - 1}.forward(x) * exponent;
  }
};

}  // namespace detail

auto sqrt(const TensorLike auto& x) { return detail::elementwise_floating(detail::Sqrt{}, x); }
/// 1 / sqrt(x).
auto rsqrt(const TensorLike auto& x) { return detail::elementwise_floating(detail::Rsqrt{}, x); }
auto square(const TensorLike auto& x) { return elementwise(detail::Square{}, x); }
auto reciprocal(const TensorLike auto& x) { return detail::elementwise_floating(detail::Reciprocal{}, x); }

/// Either may be a number. An integer tensor takes only a number of 0 or more as its exponent.
template <class A, class B>
requires detail::Operands<A, B>
auto pow(const A& base, const B& exponent) {
  if constexpr (Scalar<B>) {
    using T = typename A::value_type;
    detail::require_arithmetic<T>();
    if (!Floating<T> && detail::scalar_as<std::conditional_t<Floating<T>, T, i64>>("pow", exponent) < 0) {
      detail::fail("pow", {"'exponent' is ", static_cast<double>(exponent), ", expected 0 or more for integers."});
    }
    return elementwise(detail::PowNumber{static_cast<double>(exponent)}, base);
  } else {
    return detail::elementwise_floating(detail::Pow{}, base, exponent);
  }
}

}  // namespace weft
