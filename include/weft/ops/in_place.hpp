#pragma once

#include "weft/ops/activations.hpp"
#include "weft/ops/math.hpp"

// Pointwise ops that overwrite their first operand and return it. They throw if it requires grad, unless under NoGrad.
namespace weft {
namespace detail {

template <class Rule, class T, class L, class... X>
Tensor<T, L> update_floating(const Rule& rule, const Tensor<T, L>& x, const X&... others) {
  if constexpr (require_floating<T>()) elementwise_(rule, x, others...);
  return x;
}

struct AddProduct {
  static constexpr std::string_view name = "addcmul_";
  double scale;
  auto forward(const auto& x, const auto& a, const auto& b) const { return x + a * scale * b; }
};

struct AddQuotient {
  static constexpr std::string_view name = "addcdiv_";
  double scale;
  auto forward(const auto& x, const auto& a, const auto& b) const { return x + a * scale / b; }
};

}  // namespace detail

auto neg_(const TensorLike auto& x) { return x *= -1; }
auto abs_(const TensorLike auto& x) { return elementwise_(detail::Abs{}, x); }
auto square_(const TensorLike auto& x) { return elementwise_(detail::Square{}, x); }
auto relu_(const TensorLike auto& x) { return elementwise_(detail::Relu{}, x); }
auto sqrt_(const TensorLike auto& x) { return detail::update_floating(detail::Sqrt{}, x); }
auto rsqrt_(const TensorLike auto& x) { return detail::update_floating(detail::Rsqrt{}, x); }
auto reciprocal_(const TensorLike auto& x) { return detail::update_floating(detail::Reciprocal{}, x); }
auto exp_(const TensorLike auto& x) { return detail::update_floating(detail::Exp{}, x); }
auto log_(const TensorLike auto& x) { return detail::update_floating(detail::Log{}, x); }
auto sin_(const TensorLike auto& x) { return detail::update_floating(detail::Sin{}, x); }
auto cos_(const TensorLike auto& x) { return detail::update_floating(detail::Cos{}, x); }
auto tanh_(const TensorLike auto& x) { return detail::update_floating(detail::Tanh{}, x); }
auto sigmoid_(const TensorLike auto& x) { return detail::update_floating(detail::Sigmoid{}, x); }
auto silu_(const TensorLike auto& x) { return detail::update_floating(detail::Silu{}, x); }
auto gelu_(const TensorLike auto& x) { return detail::update_floating(detail::Gelu{}, x); }
auto leaky_relu_(const TensorLike auto& x, double negative_slope = 0.01) {
  return detail::update_floating(detail::LeakyRelu{negative_slope}, x);
}
auto elu_(const TensorLike auto& x, double alpha = 1) { return detail::update_floating(detail::Elu{alpha}, x); }
auto floor_(const TensorLike auto& x) { return detail::update_floating(detail::Floor{}, x); }
auto ceil_(const TensorLike auto& x) { return detail::update_floating(detail::Ceil{}, x); }
auto round_(const TensorLike auto& x) { return detail::update_floating(detail::Round{}, x); }
auto pow_(const TensorLike auto& x, double exponent) { return detail::update_floating(detail::PowNumber{exponent}, x); }

auto clamp_(const TensorLike auto& x, const auto& low, const auto& high) {
  return elementwise_(detail::Clamp{}, x, low, high);
}
auto clamp_min_(const TensorLike auto& x, const auto& low) { return elementwise_(detail::ClampMin{}, x, low); }
auto clamp_max_(const TensorLike auto& x, const auto& high) { return elementwise_(detail::ClampMax{}, x, high); }
auto lerp_(const TensorLike auto& x, const TensorLike auto& end, const TensorLike auto& weight) {
  return detail::update_floating(detail::Lerp{}, x, end, weight);
}
auto lerp_(const TensorLike auto& x, const TensorLike auto& end, double weight) {
  return detail::update_floating(detail::LerpByNumber{weight}, x, end);
}

auto operator&=(const TensorLike auto& x, const detail::TensorOrScalar auto& other) {
  return elementwise_(detail::And{}, x, other);
}
auto operator|=(const TensorLike auto& x, const detail::TensorOrScalar auto& other) {
  return elementwise_(detail::Or{}, x, other);
}
auto operator^=(const TensorLike auto& x, const detail::TensorOrScalar auto& other) {
  return elementwise_(detail::Xor{}, x, other);
}

/// x += scale * a * b.
auto addcmul_(const TensorLike auto& x, const TensorLike auto& a, const TensorLike auto& b, double scale = 1) {
  return detail::update_floating(detail::AddProduct{scale}, x, a, b);
}
/// x += scale * a / b.
auto addcdiv_(const TensorLike auto& x, const TensorLike auto& a, const TensorLike auto& b, double scale = 1) {
  return detail::update_floating(detail::AddQuotient{scale}, x, a, b);
}

}  // namespace weft
