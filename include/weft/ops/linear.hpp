#pragma once

#include <string_view>

#include "weft/ops/broadcast.hpp"
#include "weft/ops/contraction.hpp"
#include "weft/ops/operands.hpp"

namespace weft {
namespace detail {

struct Linear {
  static constexpr std::string_view name = "linear";
  static constexpr Saves saves = Saves::other_inputs;
  static constexpr bool autocasts = true;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;
  static constexpr bool takes_epilogue = true;

  Labels labels;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x, const DynTensor<T>& weight, const DynTensor<T>& bias) const {
    return contract(labels, LayoutKind::contiguous, x, weight, bias);
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& x, const DynTensor<T>& weight,
                const DynTensor<T>& /*bias*/) const {
    Contraction{labels}.backward(result, grad, x, weight);
    if (result.needs(2)) result.set(2, sum_to_size(grad, result.shape(2)));
  }
};

[[gnu::noinline]] inline Linear checked_linear(const Shape& x, const Shape& weight, const TensorBase& bias) {
  if (weight.empty() || weight.rank() > 2) {
    fail("linear", {"'weight' has shape ", weight, ", expected [out_features, in_features]."});
  }
  if (x.empty() || x.back() != weight.back()) {
    fail("linear", {"'x' has shape ", x, ", expected a last size of ", weight.back(), " to match 'weight', which has ",
                    "shape ", weight, "."});
  }
  const Shape outputs = weight.slice(0, weight.rank() - 1);
  if (bias.defined() && (bias.numel() != 1 || bias.rank() > outputs.rank())) {
    check_shape("linear", "bias", bias.shape(), outputs);
  }
  const Axes axes = memory_order(LayoutKind::contiguous, x.rank());
  constexpr Index output = max_rank;
  if (outputs.empty()) return {{axes, {axes.back()}, axes.erased(x.rank() - 1)}};
  return {{axes, {output, axes.back()}, axes.with(x.rank() - 1, output)}};
}

}  // namespace detail

/// x (..., in) times the transpose of weight (out, in), plus bias (out), gives a contiguous (..., out). An undefined
/// bias means none.
template <Element T, LayoutPolicy Layout, TensorLike Weight, TensorLike Bias = Tensor<T>>
detail::ResultOf<typename Weight::value_type, detail::StaticOr<contiguous, Layout>, Weight, Bias> linear(
    const Tensor<T, Layout>& x, const Weight& weight, const Bias& bias = {}) {
  if constexpr (detail::require_floating<typename Weight::value_type>() &&
                detail::require_same_elements<T, typename Weight::value_type, typename Bias::value_type>()) {
    using Result = Tensor<T, detail::StaticOr<contiguous, Layout>>;
    return dispatch<Result>(detail::checked_linear(x.shape(), weight.shape(), bias), x, weight, bias);
  } else {
    return {};
  }
}

}  // namespace weft
