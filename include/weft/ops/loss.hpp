#pragma once

#include <cstdint>
#include <string_view>

#include "weft/core/checks.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/compare.hpp"
#include "weft/ops/exponential.hpp"
#include "weft/ops/rounding.hpp"
#include "weft/ops/where.hpp"

// What all losses share, and those that measure a distance.
namespace weft {

/// How a loss combines its terms. `none` gives them all, contiguous. `batchmean` divides their sum by the size of their
/// first axis, which is what makes kl_div a mean divergence.
enum class Reduction : std::uint8_t { none, mean, sum, batchmean };

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

struct HuberLossOptions {
  Reduction reduction = Reduction::mean;
  double delta = 1;
};

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::mean;
  double beta = 1;
};

struct KlDivOptions {
  Reduction reduction = Reduction::mean;
  /// Whether the target holds logarithms, as the input does.
  bool log_target = false;
};

namespace detail {

/// The type of a loss whose operands have these layouts.
template <class T, class... Layouts>
using LossOf = Tensor<T, WrapperOr<contiguous, Layouts...>>;

template <class T, class L>
[[gnu::noinline]] LossOf<T, L> reduce_loss(const Tensor<T, L>& terms, Reduction reduction) {
  if (reduction == Reduction::none) return to_layout<WrapperOr<contiguous, L>>(terms);
  const bool by_batch = reduction == Reduction::batchmean && terms.rank() > 0;
  const Index divisor = reduction == Reduction::mean ? terms.numel() : by_batch ? terms.size(0) : 1;
  return dispatch<Tensor<T>>(Sum{reduced_shape("sum", terms.shape(), {}, false), static_cast<double>(divisor)}, terms);
}

inline void check_target(std::string_view op, const TensorBase& input, const TensorBase& target) {
  check_shape(op, "target", target.shape(), input.shape(), "A loss does not broadcast. Use reshape or expand.");
}

/// A rule applied to each pair of elements, then reduced.
template <class Rule, class T, class L, class U, class M>
LossOf<T, L, M> paired_loss(const Rule& rule, const Tensor<T, L>& input, const Tensor<U, M>& target,
                            Reduction reduction) {
  require_floating<T>();
  check_target(Rule::name, input, target);
  return reduce_loss(erased(elementwise(rule, input, target)), reduction);
}

struct MseLoss {
  static constexpr std::string_view name = "mse_loss";

  static auto forward(const auto& x, const auto& y) { return (x - y) * (x - y); }
  static auto backward(Wrt<0>, const auto& grad, const auto& x, const auto& y) { return grad * (x - y) * 2; }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& y) { return grad * (y - x) * 2; }
};

struct L1Loss {
  static constexpr std::string_view name = "l1_loss";

  static auto forward(const auto& x, const auto& y) { return abs(x - y); }
  static auto backward(Wrt<0>, const auto& grad, const auto& x, const auto& y) { return Abs::backward(grad, x - y); }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& y) { return Abs::backward(grad, y - x); }
};

/// A parabola out to `knee`, and from there straight lines that rise by `slope`.
struct HuberLoss {
  static constexpr std::string_view name = "huber_loss";
  double knee, slope;

  auto forward(const auto& x, const auto& y) const {
    const auto distance = abs(x - y);
    return where(distance < knee, distance * distance * (0.5 * slope / knee), (distance - 0.5 * knee) * slope);
  }
  auto backward(Wrt<0>, const auto& grad, const auto& x, const auto& y) const { return pull(grad, x - y); }
  auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& y) const { return pull(grad, y - x); }
  auto pull(const auto& grad, const auto& error) const {
    return grad * where(error < -knee, -slope, where(error > knee, slope, error * (slope / knee)));
  }
};

struct SmoothL1Loss : HuberLoss {
  static constexpr std::string_view name = "smooth_l1_loss";
};

struct KlDiv {
  static constexpr std::string_view name = "kl_div";

  static auto forward(const auto& x, const auto& y) { return y * (log(where(y == 0, 1, y)) - x); }
  static auto backward(Wrt<0>, const auto& grad, const auto& /*x*/, const auto& y) { return -grad * y; }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& y) { return grad * (log(y) - x + 1); }
};

struct KlDivOfLogs {
  static constexpr std::string_view name = "kl_div";

  static auto forward(const auto& x, const auto& y) { return exp(y) * (y - x); }
  static auto backward(Wrt<0>, const auto& grad, const auto& /*x*/, const auto& y) { return -grad * exp(y); }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& y) { return grad * exp(y) * (y - x + 1); }
};

}  // namespace detail

/// (input - target)^2, for tensors of one shape.
auto mse_loss(const TensorLike auto& input, const TensorLike auto& target, const LossOptions& options = {}) {
  return detail::paired_loss(detail::MseLoss{}, input, target, options.reduction);
}

/// |input - target|.
auto l1_loss(const TensorLike auto& input, const TensorLike auto& target, const LossOptions& options = {}) {
  return detail::paired_loss(detail::L1Loss{}, input, target, options.reduction);
}

/// d^2 / 2 where the distance d = |input - target| is below delta, and delta * (d - delta / 2) elsewhere.
auto huber_loss(const TensorLike auto& input, const TensorLike auto& target, const HuberLossOptions& options = {}) {
  if (!(options.delta > 0)) detail::fail("huber_loss", {"'delta' is ", options.delta, ", expected more than 0."});
  return detail::paired_loss(detail::HuberLoss{options.delta, options.delta}, input, target, options.reduction);
}

/// huber_loss with a delta of beta, divided by beta. At 0 that is l1_loss.
auto smooth_l1_loss(const TensorLike auto& input, const TensorLike auto& target,
                    const SmoothL1LossOptions& options = {}) {
  detail::check_not_negative("smooth_l1_loss", "beta", options.beta);
  detail::check_target("smooth_l1_loss", input, target);
  if (options.beta == 0) return l1_loss(input, target, {options.reduction});
  return detail::paired_loss(detail::SmoothL1Loss{{options.beta, 1}}, input, target, options.reduction);
}

/// target * (log(target) - input), where `input` holds log-probabilities.
auto kl_div(const TensorLike auto& input, const TensorLike auto& target, const KlDivOptions& options = {}) {
  if (options.log_target) return detail::paired_loss(detail::KlDivOfLogs{}, input, target, options.reduction);
  return detail::paired_loss(detail::KlDiv{}, input, target, options.reduction);
}

}  // namespace weft
