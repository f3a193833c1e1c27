#pragma once

#include <string_view>

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/power.hpp"

// Circular functions and their inverses, in radians.
namespace weft {
namespace detail {

struct Sin {
  static constexpr std::string_view name = "sin";

  static auto forward(const auto& x) { return sin(x); }
  static auto backward(const auto& grad, const auto& x) { return grad * cos(x); }
};

struct Cos {
  static constexpr std::string_view name = "cos";

  static auto forward(const auto& x) { return cos(x); }
  static auto backward(const auto& grad, const auto& x) { return -grad * sin(x); }
};

struct Tan {
  static constexpr std::string_view name = "tan";
  static constexpr Saves saves = Saves::output;

  static auto forward(const auto& x) { return tan(x); }
  static auto backward(const auto& grad, const auto& y) { return grad * (1 + y * y); }
};

struct Asin {
  static constexpr std::string_view name = "asin";

  static auto forward(const auto& x) { return asin(x); }
  static auto backward(const auto& grad, const auto& x) { return grad / sqrt(1 - x * x); }
};

struct Acos {
  static constexpr std::string_view name = "acos";

  static auto forward(const auto& x) { return acos(x); }
  static auto backward(const auto& grad, const auto& x) { return -grad / sqrt(1 - x * x); }
};

struct Atan {
  static constexpr std::string_view name = "atan";

  static auto forward(const auto& x) { return atan(x); }
  static auto backward(const auto& grad, const auto& x) { return grad / (1 + x * x); }
};

struct Atan2 {
  static constexpr std::string_view name = "atan2";

  static auto forward(const auto& y, const auto& x) { return atan2(y, x); }
  static auto backward(Wrt<0>, const auto& grad, const auto& y, const auto& x) { return grad * x / radius2(y, x); }
  static auto backward(Wrt<1>, const auto& grad, const auto& y, const auto& x) { return -grad * y / radius2(y, x); }

  // 1 at the origin, which makes both gradients 0 there.
  static auto radius2(const auto& y, const auto& x) {
    const auto squared = x * x + y * y;
    return where(squared == 0, 1, squared);
  }
};

}  // namespace detail

auto sin(const TensorLike auto& x) { return detail::elementwise_floating(detail::Sin{}, x); }
auto cos(const TensorLike auto& x) { return detail::elementwise_floating(detail::Cos{}, x); }
auto tan(const TensorLike auto& x) { return detail::elementwise_floating(detail::Tan{}, x); }
auto asin(const TensorLike auto& x) { return detail::elementwise_floating(detail::Asin{}, x); }
auto acos(const TensorLike auto& x) { return detail::elementwise_floating(detail::Acos{}, x); }
auto atan(const TensorLike auto& x) { return detail::elementwise_floating(detail::Atan{}, x); }

/// The angle of the point (x, y).
template <class A, class B>
requires detail::Operands<A, B>
auto atan2(const A& y, const B& x) { return detail::elementwise_floating(detail::Atan2{}, y, x); }

}  // namespace weft
