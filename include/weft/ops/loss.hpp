#pragma once

#include <cstdint>
#include <string_view>

#include "weft/ops/arithmetic.hpp"

// What all losses share, and those that measure a distance.
namespace weft {

/// How a loss combines its terms. With `none` it gives them all, contiguous.
enum class Reduction : std::uint8_t { none, mean, sum };

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

namespace detail {

template <class T>
[[gnu::noinline]] Tensor<T> reduce_loss(const DynTensor<T>& terms, Reduction reduction) {
  if (reduction == Reduction::none) return to_layout<contiguous>(terms);
  return Tensor<T>(reduction == Reduction::mean ? mean(terms) : sum(terms));
}

inline void check_target(std::string_view op, const TensorBase& input, const TensorBase& target) {
  check_shape(op, "target", target.shape(), input.shape(), "A loss does not broadcast. Use reshape or expand.");
}

/// A rule applied to each pair of elements, then reduced.
template <class Rule, class T, class L, class U, class M>
Tensor<T> paired_loss(const Rule& rule, const Tensor<T, L>& input, const Tensor<U, M>& target, Reduction reduction) {
  require_floating<T>();
  check_target(Rule::name, input, target);
  return reduce_loss<T>(elementwise(rule, input, target), reduction);
}

struct MseLoss {
  static constexpr std::string_view name = "mse_loss";

  static auto forward(const auto& x, const auto& y) { return (x - y) * (x - y); }
  static auto backward(Wrt<0>, const auto& grad, const auto& x, const auto& y) { return grad * (x - y) * 2; }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& y) { return grad * (y - x) * 2; }
};

}  // namespace detail

/// (input - target)^2, for tensors of one shape.
auto mse_loss(const TensorLike auto& input, const TensorLike auto& target, const LossOptions& options = {}) {
  return detail::paired_loss(detail::MseLoss{}, input, target, options.reduction);
}

}  // namespace weft
