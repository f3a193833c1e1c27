#pragma once

#include <string_view>

#include "weft/gpu/norms.hpp"
#include "weft/ops/loss.hpp"

namespace weft {

/// For weights that are wrappers, name their layout: `BinaryCrossEntropyOptions<float, wrapper<S>>{.weight = w}`.
template <Element T, LayoutPolicy Layout = strided>
struct BinaryCrossEntropyOptions {
  /// Scales each term, and broadcasts to the input.
  Tensor<T, Layout> weight = {};
  Reduction reduction = Reduction::mean;
};

template <Element T, LayoutPolicy Layout = strided>
struct BinaryCrossEntropyWithLogitsOptions {
  /// Scales each term, and broadcasts to the input.
  Tensor<T, Layout> weight = {};
  Reduction reduction = Reduction::mean;
  /// Scales the part of each term that its target weighs, and broadcasts to the input.
  Tensor<T, Layout> pos_weight = {};
};

namespace detail {

/// Logarithms stop at -100 and the gradient's divisor at 1e-12, as in PyTorch, so that 0 and 1 give finite values.
struct BinaryCrossEntropy {
  static constexpr std::string_view name = "binary_cross_entropy";

  static auto forward(const auto& x, const auto& y) { return (y - 1) * floored(log1p(-x)) - y * floored(log(x)); }
  static auto backward(Wrt<0>, const auto& grad, const auto& x, const auto& y) {
    const auto spread = x * (1 - x);
    return grad * (x - y) / where(spread < 1e-12, 1e-12, spread);
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& /*y*/) {
    return grad * (floored(log1p(-x)) - floored(log(x)));
  }
  static auto floored(const auto& logarithm) { return where(logarithm < -100, -100, logarithm); }
};

/// Both parts of the sum are positive, so nothing cancels at a large logit.
struct BinaryCrossEntropyWithLogits {
  static constexpr std::string_view name = "binary_cross_entropy_with_logits";

  static auto forward(const auto& x, const auto& y, const auto& boost) { return mix(x, 1 - y, boost * y); }
  static auto backward(Wrt<0>, const auto& grad, const auto& x, const auto& y, const auto& boost) {
    return grad * ((1 - y) * sigmoid(x) - boost * y * sigmoid(-x));
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& /*y*/, const auto& boost) {
    return grad * mix(x, -1, boost);
  }
  static auto backward(Wrt<2>, const auto& grad, const auto& x, const auto& y, const auto& /*boost*/) {
    return grad * mix(x, 0, y);
  }
  /// negative * softplus(x) + positive * softplus(-x).
  static auto mix(const auto& x, const auto& negative, const auto& positive) {
    return where(x > 0, x * negative, -x * positive) + log1p(exp(where(x > 0, -x, x))) * (positive + negative);
  }
};

/// Throws unless every element is from 0 to 1: on a GPU, at the next synchronisation.
template <class T>
void check_elements_are_probabilities(std::string_view op, std::string_view argument, const DynTensor<T>& x) {
  if (x.device().is_meta()) return;
  const Ref<Body> dense = lying_as(x, dense_kind(x.layout()));
  if (x.device().is_cuda()) return gpu::table<gpu::Norms>().check_probabilities(op, argument, gpu_view(*dense));
  const T* const values = reinterpret_cast<const T*>(dense->data());
  for (Index at = 0, count = x.numel(); at < count; at += kernels::lanes<T>) {
    const auto some = kernels::load(values + at, count - at);
    const auto strays = ~((some >= 0) & (some <= 1));
    for (int lane = 0; any_lane(strays); ++lane) {
      if (strays[lane] != 0) fail(op, {"'", argument, "' holds ", some[lane], ", expected probabilities from 0 to 1."});
    }
  }
}

template <class T, class L>
void check_probabilities(std::string_view op, std::string_view argument, const Tensor<T, L>& x) {
  for_each_plain<T>(x, [&](const DynTensor<T>& part) { check_elements_are_probabilities(op, argument, part); });
}

/// `factor` repeated to fill `shape`.
template <class T, class L>
DynOf<T, L> loss_factor(std::string_view op, std::string_view argument, const Tensor<T, L>& factor,
                        const Shape& shape) {
  if (factor.rank() > shape.rank() || broadcast_shapes(op, factor.shape(), shape) != shape) {
    fail(op, {"'", argument, "' has shape ", factor.shape(), ", expected one that broadcasts to ", shape, "."});
  }
  return broadcast(op, factor, shape);
}

template <class T, class L, class W>
LossOf<T, L, W> weighted_loss(std::string_view op, const Tensor<T, L>& terms, const Tensor<T, W>& weight,
                              Reduction reduction) {
  if (!weight.defined()) return reduce_loss(to_layout<WrapperOr<any_layout, L, W>>(terms), reduction);
  return reduce_loss(terms * loss_factor(op, "weight", erased(weight), terms.shape()), reduction);
}

}  // namespace detail

/// -target * log(input) - (1 - target) * log(1 - input), for probabilities of one shape.
template <Element T, LayoutPolicy Layout, Element U, LayoutPolicy TargetLayout, LayoutPolicy WeightLayout = strided>
detail::LossOf<T, Layout, TargetLayout, WeightLayout> binary_cross_entropy(
    const Tensor<T, Layout>& input, const Tensor<U, TargetLayout>& target,
    const BinaryCrossEntropyOptions<T, WeightLayout>& options = {}) {
  using Rule = detail::BinaryCrossEntropy;
  if constexpr (detail::require_floating<T>() && detail::require_same_elements<T, U>()) {
    detail::check_target(Rule::name, input, target);
    detail::check_probabilities(Rule::name, "input", input);
    detail::check_probabilities(Rule::name, "target", target);
    return detail::weighted_loss(Rule::name, detail::erased(elementwise(Rule{}, input, target)), options.weight,
                                 options.reduction);
  } else {
    return {};
  }
}

/// binary_cross_entropy of sigmoid(input), accurate at any size of logit.
template <Element T, LayoutPolicy Layout, Element U, LayoutPolicy TargetLayout, LayoutPolicy WeightLayout = strided>
detail::LossOf<T, Layout, TargetLayout, WeightLayout> binary_cross_entropy_with_logits(
    const Tensor<T, Layout>& input, const Tensor<U, TargetLayout>& target,
    const BinaryCrossEntropyWithLogitsOptions<T, WeightLayout>& options = {}) {
  using Rule = detail::BinaryCrossEntropyWithLogits;
  if constexpr (detail::require_floating<T>() && detail::require_same_elements<T, U>()) {
    detail::check_target(Rule::name, input, target);
    auto boost = to_layout<detail::WrapperOr<any_layout, WeightLayout>>(detail::scalar_tensor<T>(1, input.device()));
    if (options.pos_weight.defined())
      boost = detail::loss_factor(Rule::name, "pos_weight", detail::erased(options.pos_weight), input.shape());
    return detail::weighted_loss(Rule::name, detail::erased(elementwise(Rule{}, input, target, boost)), options.weight,
                                 options.reduction);
  } else {
    return {};
  }
}

}  // namespace weft
