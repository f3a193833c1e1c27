#pragma once

#include <numbers>
#include <string_view>

#include "weft/ops/arithmetic.hpp"

// Exponentials, logarithms, and the functions that are built from them.
namespace weft {
namespace detail {

struct Exp {
  static constexpr std::string_view name = "exp";
  static constexpr Saves saves = Saves::output;

  static auto forward(const auto& x) { return exp(x); }
  static auto backward(const auto& grad, const auto& y) { return grad * y; }
};

struct Expm1 {
  static constexpr std::string_view name = "expm1";

  static auto forward(const auto& x) { return expm1(x); }
  static auto backward(const auto& grad, const auto& x) { return grad * exp(x); }
};

struct Log {
  static constexpr std::string_view name = "log";

  static auto forward(const auto& x) { return log(x); }
  static auto backward(const auto& grad, const auto& x) { return grad / x; }
};

struct Log1p {
  static constexpr std::string_view name = "log1p";

  static auto forward(const auto& x) { return log1p(x); }
  static auto backward(const auto& grad, const auto& x) { return grad / (1 + x); }
};

struct Sinh {
  static constexpr std::string_view name = "sinh";

  static auto forward(const auto& x) { return sinh(x); }
  static auto backward(const auto& grad, const auto& x) { return grad * cosh(x); }
};

struct Cosh {
  static constexpr std::string_view name = "cosh";

  static auto forward(const auto& x) { return cosh(x); }
  static auto backward(const auto& grad, const auto& x) { return grad * sinh(x); }
};

struct Tanh {
  static constexpr std::string_view name = "tanh";
  static constexpr Saves saves = Saves::output;

  static auto forward(const auto& x) { return tanh(x); }
  static auto backward(const auto& grad, const auto& y) { return grad * (1 - y * y); }
};

struct Sigmoid {
  static constexpr std::string_view name = "sigmoid";
  static constexpr Saves saves = Saves::output;

  static auto forward(const auto& x) { return sigmoid(x); }
  static auto backward(const auto& grad, const auto& y) { return grad * y * (1 - y); }
};

struct Erf {
  static constexpr std::string_view name = "erf";

  static auto forward(const auto& x) { return erf(x); }
  static auto backward(const auto& grad, const auto& x) {
    return grad * exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi);
  }
};

struct Erfc {
  static constexpr std::string_view name = "erfc";

  static auto forward(const auto& x) { return erfc(x); }
  static auto backward(const auto& grad, const auto& x) {
    return grad * exp(-(x * x)) * (-2 * std::numbers::inv_sqrtpi);
  }
};

struct Log2 {
  static constexpr std::string_view name = "log2";

  static auto forward(const auto& x) { return log(x) / std::numbers::ln2; }
  static auto backward(const auto& grad, const auto& x) { return grad / (x * std::numbers::ln2); }
};

struct Log10 {
  static constexpr std::string_view name = "log10";

  static auto forward(const auto& x) { return log(x) / std::numbers::ln10; }
  static auto backward(const auto& grad, const auto& x) { return grad / (x * std::numbers::ln10); }
};

struct LogAddExp {
  static constexpr std::string_view name = "logaddexp";

  /// Equal infinities have no difference, so they take the first branch.
  static auto forward(const auto& a, const auto& b) {
    return where(a == b, a + std::numbers::ln2, max(a, b) + log1p(exp(-abs(a - b))));
  }
  static auto backward(Wrt<0>, const auto& grad, const auto& a, const auto& b) { return grad * sigmoid(a - b); }
  static auto backward(Wrt<1>, const auto& grad, const auto& a, const auto& b) { return grad * sigmoid(b - a); }
};

}  // namespace detail

auto exp(const TensorLike auto& x) { return detail::elementwise_floating(detail::Exp{}, x); }
/// exp(x) - 1, accurate near 0.
auto expm1(const TensorLike auto& x) { return detail::elementwise_floating(detail::Expm1{}, x); }
auto log(const TensorLike auto& x) { return detail::elementwise_floating(detail::Log{}, x); }
/// log(1 + x), accurate near 0.
auto log1p(const TensorLike auto& x) { return detail::elementwise_floating(detail::Log1p{}, x); }
auto log2(const TensorLike auto& x) { return detail::elementwise_floating(detail::Log2{}, x); }
auto log10(const TensorLike auto& x) { return detail::elementwise_floating(detail::Log10{}, x); }
auto sinh(const TensorLike auto& x) { return detail::elementwise_floating(detail::Sinh{}, x); }
auto cosh(const TensorLike auto& x) { return detail::elementwise_floating(detail::Cosh{}, x); }
auto tanh(const TensorLike auto& x) { return detail::elementwise_floating(detail::Tanh{}, x); }
/// 1 / (1 + exp(-x)).
auto sigmoid(const TensorLike auto& x) { return detail::elementwise_floating(detail::Sigmoid{}, x); }
auto erf(const TensorLike auto& x) { return detail::elementwise_floating(detail::Erf{}, x); }
auto erfc(const TensorLike auto& x) { return detail::elementwise_floating(detail::Erfc{}, x); }

/// log(exp(a) + exp(b)), without overflow.
auto logaddexp(const TensorLike auto& a, const TensorLike auto& b) {
  return detail::elementwise_floating(detail::LogAddExp{}, a, b);
}

}  // namespace weft
