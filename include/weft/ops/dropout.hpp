#pragma once

#include <string_view>

#include "weft/core/checks.hpp"
#include "weft/ops/elementwise.hpp"
#include "weft/ops/random.hpp"

namespace weft {
namespace detail {

/// x * scale where `kept`, and 0 elsewhere. It is its own derivative.
struct Dropout {
  static constexpr std::string_view name = "dropout";
  static constexpr Saves saves = Saves::index_inputs;
  static constexpr bool plain_backward = true;

  double scale;

  auto forward(const auto& x, const auto& kept) const { return where(kept, x * scale, 0); }

  template <class T>
  DynTensor<T> backward(Wrt<0>, const DynTensor<T>& grad, const auto& /*x*/, const auto& kept) const {
    return apply_rule<T>(*this, grad, kept);
  }
};

/// `mask_shape` broadcasts to the shape of `x`.
template <Floating T, class L>
Tensor<T, DenseOf<L>> drop(std::string_view op, const Tensor<T, L>& x, const Shape& mask_shape, double p,
                           bool training) {
  check_probability(op, "p", p);
  if (!training || p == 0) return Tensor<T, DenseOf<L>>(to_dense(x, kind(x)));
  const OnDevice beside(x.device());
  const DynTensor<bool> kept = bernoulli_(fresh<bool>(mask_shape, kind(x)), 1 - p);
  return Tensor<T, DenseOf<L>>(apply_rule<T>(Dropout{p == 1 ? 0 : 1 / (1 - p)}, x, kept));
}

}  // namespace detail

/// Zeroes each element with probability `p` and scales up the rest, so that the mean stays. Does nothing unless
/// `training`.
template <Floating T, LayoutPolicy Layout>
auto dropout(const Tensor<T, Layout>& x, double p = 0.5, bool training = true) {
  return detail::drop("dropout", x, x.shape(), p, training);
}

/// The same for whole channels of (N, C, spatial...).
template <Floating T, LayoutPolicy Layout>
auto feature_dropout(const Tensor<T, Layout>& x, double p = 0.5, bool training = true) {
  if (x.rank() < 2) detail::fail("feature_dropout", {"'x' has shape ", x.shape(), ", expected (N, C, spatial...)."});
  const Shape channels = Shape::filled(x.rank(), 1).with(0, x.size(0)).with(1, x.size(1));
  return detail::drop("feature_dropout", x, channels, p, training);
}

}  // namespace weft
