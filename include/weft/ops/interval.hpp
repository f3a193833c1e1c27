#pragma once

#include <string_view>

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/compare.hpp"
#include "weft/ops/where.hpp"

// Choosing, bounding and blending between two values. NaN in any operand gives NaN.
namespace weft {
namespace detail {

auto larger_lanes(const auto& a, const auto& b) { return where(a != a, a, max(a, b)); }
auto smaller_lanes(const auto& a, const auto& b) { return where(a != a, a, min(a, b)); }

/// The gradient of an operand that `loses` or `ties` with the other. A tie shares it.
auto contested(const auto& grad, const auto& loses, const auto& ties) {
  return where(loses, 0, where(ties, grad * 0.5, grad));
}

struct Maximum {
  static constexpr std::string_view name = "maximum";

  static auto forward(const auto& a, const auto& b) { return larger_lanes(a, b); }
  static auto backward(Wrt<0>, const auto& grad, const auto& a, const auto& b) {
    return contested(grad, a < b, a == b);
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& a, const auto& b) {
    return contested(grad, b < a, a == b);
  }
};

struct Minimum {
  static constexpr std::string_view name = "minimum";

  static auto forward(const auto& a, const auto& b) { return smaller_lanes(a, b); }
  static auto backward(Wrt<0>, const auto& grad, const auto& a, const auto& b) {
    return contested(grad, b < a, a == b);
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& a, const auto& b) {
    return contested(grad, a < b, a == b);
  }
};

// Unlike maximum and minimum, a clamp gives `x` the whole gradient at a bound.
struct ClampMin {
  static constexpr std::string_view name = "clamp_min";

  static auto forward(const auto& x, const auto& low) { return larger_lanes(x, low); }
  static auto backward(Wrt<0>, const auto& grad, const auto& x, const auto& low) { return where(x >= low, grad, 0); }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& low) { return where(x < low, grad, 0); }
};

struct ClampMax {
  static constexpr std::string_view name = "clamp_max";

  static auto forward(const auto& x, const auto& high) { return smaller_lanes(x, high); }
  static auto backward(Wrt<0>, const auto& grad, const auto& x, const auto& high) { return where(x <= high, grad, 0); }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& high) { return where(x > high, grad, 0); }
};

struct Clamp {
  static constexpr std::string_view name = "clamp";

  static auto forward(const auto& x, const auto& low, const auto& high) {
    return smaller_lanes(larger_lanes(x, low), high);
  }
  static auto backward(Wrt<0>, const auto& grad, const auto& x, const auto& low, const auto& high) {
    return where((x >= low) & (x <= high), grad, 0);
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& low, const auto& high) {
    return where((x < low) & (low < high), grad, 0);
  }
  static auto backward(Wrt<2>, const auto& grad, const auto& x, const auto& low, const auto& high) {
    return where((x > high) | (high < low), grad, 0);
  }
};

struct Lerp {
  static constexpr std::string_view name = "lerp";
  static constexpr bool plain_backward = true;

  // Measuring from the nearer end makes weights of 0 and 1 exact.
  static auto forward(const auto& a, const auto& b, const auto& weight) {
    return where(weight < 0.5, fma(weight, b - a, a), fma(weight - 1, b - a, b));
  }
  static auto backward(Wrt<0>, const auto& grad, const auto& /*a*/, const auto& /*b*/, const auto& weight) {
    return grad * (1 - weight);
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& /*a*/, const auto& /*b*/, const auto& weight) {
    return grad * weight;
  }
  static auto backward(Wrt<2>, const auto& grad, const auto& a, const auto& b, const auto& /*weight*/) {
    return grad * (b - a);
  }
};

/// The weight stays out of the tensors, where it would be rounded to their type.
struct LerpByNumber {
  static constexpr std::string_view name = "lerp";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool plain_backward = true;
  double weight;

  auto forward(const auto& a, const auto& b) const {
    return weight < 0.5 ? fma(b - a, weight, a) : fma(b - a, weight - 1, b);
  }
  auto backward(Wrt<0>, const auto& grad) const { return grad * (1 - weight); }
  auto backward(Wrt<1>, const auto& grad) const { return grad * weight; }
};

}  // namespace detail

template <class A, class B>
requires detail::Operands<A, B>
auto maximum(const A& a, const B& b) {
  detail::require_arithmetic<detail::ElementAmong<A, B>>();
  return elementwise(detail::Maximum{}, a, b);
}

template <class A, class B>
requires detail::Operands<A, B>
auto minimum(const A& a, const B& b) {
  detail::require_arithmetic<detail::ElementAmong<A, B>>();
  return elementwise(detail::Minimum{}, a, b);
}

/// `x` held between bounds, which are numbers or tensors.
auto clamp(const TensorLike auto& x, const detail::TensorOrScalar auto& low, const detail::TensorOrScalar auto& high) {
  return elementwise(detail::Clamp{}, x, low, high);
}
auto clamp_min(const TensorLike auto& x, const detail::TensorOrScalar auto& low) {
  return elementwise(detail::ClampMin{}, x, low);
}
auto clamp_max(const TensorLike auto& x, const detail::TensorOrScalar auto& high) {
  return elementwise(detail::ClampMax{}, x, high);
}

/// a + weight * (b - a).
auto lerp(const TensorLike auto& a, const TensorLike auto& b, const TensorLike auto& weight) {
  return detail::elementwise_floating(detail::Lerp{}, a, b, weight);
}
auto lerp(const TensorLike auto& a, const TensorLike auto& b, double weight) {
  return detail::elementwise_floating(detail::LerpByNumber{weight}, a, b);
}

}  // namespace weft
