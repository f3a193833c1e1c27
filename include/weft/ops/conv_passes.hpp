#pragma once

#include <string_view>
#include <tuple>

#include "weft/cpu/conv.hpp"
#include "weft/cpu/conv_weight_gradient.hpp"
#include "weft/gpu/products.hpp"
#include "weft/ops/broadcast.hpp"
#include "weft/tensor/autocast.hpp"
#include "weft/tensor/op.hpp"

// Convolution ties together an input, a weight and an output, and each of these three ops finds one from the other two.
// So each one's gradients are the other two ops. The kernels take every mix of dense layouts as run-time values.
namespace weft::detail {

/// Holds a tensor for a kernel to read, copied only if it lies as neither dense layout. It may be undefined.
template <class T>
class DenseOperand {
 public:
  [[gnu::noinline]] explicit DenseOperand(const DynTensor<T>& x) {
    if (!x.defined()) return;
    if (lies_as(body(x), LayoutKind::channels_last)) layout_ = LayoutKind::channels_last;
    body_ = lying_as(x, layout_);
  }

  operator kernels::ConvInput<Compute<T>>() const {
    return {body_ ? reinterpret_cast<const T*>(body_->data()) : nullptr, layout_};
  }
  /// As a factor of the products, which Autocast rounds.
  kernels::ConvInput<Compute<T>> factor() const {
    return kernels::ConvInput<Compute<T>>(*this).rounded(rounding_for<T>());
  }

 private:
  Ref<Body> body_;
  LayoutKind layout_ = LayoutKind::contiguous;
};

[[gnu::noinline]] inline void convolve_on_gpu(gpu::ConvPass pass, const ConvSizes& sizes, const TensorBase& input,
                                              const TensorBase& weight, const TensorBase& output,
                                              const TensorBase& bias) {
  gpu::table<gpu::Products>().convolve(pass, sizes, factor_type(input.dtype()), gpu_view(input), gpu_view(weight),
                                       gpu_view(output), gpu_view(bias));
}

struct ConvWeightGradient;
struct ConvParameterGradients;

/// The three ops on one element type. The compiler calls them through this, so that it need not instantiate them in
/// programs that have no convolution.
struct ConvPasses {
  const OpTable *forward, *transposed, *weight_gradient;
};

/// The input gives the output, or when `transposed` the output gives the input.
template <bool transposed>
struct Convolution {
  static constexpr std::string_view name = transposed ? "conv_transpose" : "conv";
  static constexpr Saves saves = Saves::other_inputs;
  static constexpr bool autocasts = true;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;
  static constexpr bool takes_epilogue = true;

  ConvSizes sizes;
  LayoutKind layout;
  /// Null in a backward.
  const ConvPasses* passes = nullptr;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x, const DynTensor<T>& weight, const DynTensor<T>& bias) const {
    DynTensor<T> result = fresh<T>(transposed ? sizes.input() : sizes.output(), layout);
    if (result.device().is_cuda()) {
      constexpr auto pass = transposed ? gpu::ConvPass::input_gradient : gpu::ConvPass::forward;
      convolve_on_gpu(pass, sizes, transposed ? result : x, weight, transposed ? x : result, bias);
    } else if (result.device().is_cpu()) {
      const auto kernel = transposed ? kernels::conv_input_gradient<Compute<T>> : kernels::conv_forward<Compute<T>>;
      kernel(sizes.shape, DenseOperand(x).factor(), DenseOperand(weight).factor(), DenseOperand(bias),
             {result.data(), layout}, epilogue_for(body(result)));
    }
    return result;
  }

  template <class T, class WeightGradient = ConvWeightGradient, class BothGradients = ConvParameterGradients>
  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& x, const DynTensor<T>& weight,
                const DynTensor<T>& /*bias*/) const {
    using X = DynTensor<T>;
    if (result.needs(0))
      result.set(0, dispatch<X>(Convolution<!transposed>{sizes, result.layout(0)}, grad, weight, X()));
    const bool together =
        !transposed && result.needs(1) && result.needs(2) && !is_differentiating() && grad.device().is_cpu();
    if (together) {
      const auto both = dispatch<std::tuple<X, X>>(BothGradients{{sizes, result.layout(1)}}, x, grad);
      result.set(1, std::get<0>(both));
      return result.set(2, std::get<1>(both));
    }
    if (result.needs(1)) {
      result.set(1, dispatch<X>(WeightGradient{sizes, result.layout(1)}, transposed ? grad : x, transposed ? x : grad));
    }
    if (result.needs(2)) result.set(2, sum(grad, memory_order(LayoutKind::contiguous, grad.rank()).erased(1)));
  }
};

/// The input and the output give the weight.
struct ConvWeightGradient {
  static constexpr std::string_view name = "conv_weight_gradient";
  static constexpr Saves saves = Saves::other_inputs;
  static constexpr bool autocasts = true;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  ConvSizes sizes;
  LayoutKind layout;

  /// The CPU's kernel can also sum the output over all but its channels, into `grad_bias`.
  template <class T>
  DynTensor<T> forward(const DynTensor<T>& input, const DynTensor<T>& output, T* grad_bias = nullptr) const {
    DynTensor<T> result = fresh<T>(sizes.weight(), layout);
    if (result.device().is_cuda()) {
      convolve_on_gpu(gpu::ConvPass::weight_gradient, sizes, input, result, output, DynTensor<T>());
    } else if (result.device().is_cpu()) {
      kernels::conv_weight_gradient<Compute<T>>(sizes.shape, DenseOperand(input).factor(),
                                                DenseOperand(output).factor(), {result.data(), layout}, grad_bias);
    }
    return result;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& input,
                const DynTensor<T>& output) const {
    using X = DynTensor<T>;
    if (result.needs(0)) result.set(0, dispatch<X>(Convolution<true>{sizes, result.layout(0)}, output, grad, X()));
    if (result.needs(1)) result.set(1, dispatch<X>(Convolution<false>{sizes, result.layout(1)}, input, grad, X()));
  }
};

template <class X>
inline constexpr ConvPasses conv_passes{&op_table<Convolution<false>, X, X, X, X>,
                                        &op_table<Convolution<true>, X, X, X, X>,
                                        &op_table<ConvWeightGradient, X, X, X>};

/// The weight's gradient and the bias's in one pass, on the CPU.
struct ConvParameterGradients {
  static constexpr std::string_view name = "conv_weight_and_bias_gradient";
  static constexpr bool differentiable = false;
  static constexpr bool autocasts = true;
  static constexpr bool runs_on_meta = true;

  ConvWeightGradient weight;

  template <class T>
  std::tuple<DynTensor<T>, DynTensor<T>> forward(const DynTensor<T>& input, const DynTensor<T>& output) const {
    const DynTensor<T> bias = fresh<T>({weight.sizes.shape.out_channels});
    return {weight.forward(input, output, bias.device().is_cpu() ? bias.data() : nullptr), bias};
  }
};

}  // namespace weft::detail
