#pragma once

#include <concepts>
#include <initializer_list>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "weft/core/checks.hpp"
#include "weft/cpu/norm/operands.hpp"
#include "weft/gpu/norms.hpp"
#include "weft/ops/operands.hpp"

// What the normalisations share: their optional parameters, their checks, and the way from tensors to the kernels.
namespace weft::detail {

namespace norms = kernels::norms;

inline constexpr double default_norm_eps = 1e-5;

/// What `{}` stands for, in place of a weight, a bias or a running statistic.
template <class T>
using Absent = DynTensor<Compute<T>>;

/// A weight or a bias for an input that holds T, which is undefined for none. A 16-bit input can have float parameters,
/// and they are float from here on in any case.
template <class T, class U, class L>
Tensor<Compute<T>, OperandLayout<L>> norm_parameter(const Tensor<U, L>& given) {
  if constexpr (std::same_as<U, Compute<T>>) {
    return given;
  } else if constexpr (require_same_elements<T, U>()) {
    if (given.defined()) return cast<Compute<T>>(given);
  }
  return {};
}

[[gnu::noinline]] inline void check_norm_arguments(std::string_view op, const TensorBase& weight,
                                                   const TensorBase& bias, const Shape& expected, double eps,
                                                   std::string_view fix = {}) {
  if (weight.defined()) check_shape(op, "weight", weight.shape(), expected, fix);
  if (bias.defined()) check_shape(op, "bias", bias.shape(), expected, fix);
  check_not_negative(op, "eps", eps);
}

[[gnu::noinline]] inline NormSizes channel_sizes(std::string_view op, const Shape& shape) {
  if (shape.rank() < 2) fail(op, {"'x' has shape ", shape, ", expected 2 axes or more: (batch, channels, ...)."});
  return {shape[0], shape[1], shape.product(2, shape.rank())};
}

/// What the doorway would check, for tensors that go to a kernel without passing it.
[[gnu::noinline]] inline void check_one_device(std::string_view op, std::initializer_list<const TensorBase*> tensors) {
  find_device(op, {tensors.begin(), static_cast<int>(tensors.size())}, false, true);
}

/// The output, and the mean and biased variance of each set of elements along a last axis of size 2.
template <class T, class Layout>
using Normalised = std::tuple<Tensor<T, Layout>, DynTensor<double>>;

inline Moments* moments_data(const TensorBase& moments) { return reinterpret_cast<Moments*>(body(moments).data()); }

/// An optional tensor's elements in row-major order, or null.
class OptionalElements {
 public:
  [[gnu::noinline]] explicit OptionalElements(const TensorBase& tensor) {
    if (tensor.defined()) packed_ = lying_as(tensor, LayoutKind::contiguous);
  }
  template <class T>
  T* as() const {
    return packed_ ? reinterpret_cast<T*>(packed_->data()) : nullptr;
  }
  gpu::View view() const { return packed_ ? gpu_view(*packed_) : gpu::View(); }

 private:
  Ref<Body> packed_;
};

/// Holds the tensors that a forward kernel reads and writes. `x` is dense, and the output gets its layout.
template <class T>
struct ForwardCall {
  [[gnu::noinline]] ForwardCall(const TensorBase& x, const TensorBase& given_weight, const TensorBase& given_bias,
                                double eps, const Shape& moments_shape)
      : input(x),
        weight(given_weight),
        bias(given_bias),
        eps(eps),
        output(fresh<T>(x.shape(), x.layout())),
        moments(x.numel() == 0 ? fresh_zeros<double>(moments_shape) : fresh<double>(moments_shape)) {}

  Device device() const { return output.device(); }

  [[gnu::noinline]] norms::NormForward<T> job() const {
    return {reinterpret_cast<const T*>(body(input).data()),
            weight.as<Compute<T>>(),
            bias.as<Compute<T>>(),
            eps,
            output.data(),
            moments_data(moments)};
  }
  [[gnu::noinline]] gpu::NormForward gpu_job() const {
    return {gpu_view(input), weight.view(), bias.view(), eps, gpu_view(output), gpu_view(moments)};
  }

  template <class Layout>
  Normalised<T, Layout> result() const {
    return {Tensor<T, Layout>(handle(output)), moments};
  }

  const TensorBase& input;
  OptionalElements weight, bias;
  double eps;
  DynTensor<T> output;
  DynTensor<double> moments;
};

/// The pair of layouts is the one that `kernels` were compiled for.
template <class Kernels>
gpu::ChannelNorm channel_norm_like(const Kernels& kernels, const NormSizes& sizes, Index groups, bool fixed = false) {
  return {sizes, groups, kernels.input_is_channels_last, kernels.grad_is_channels_last, fixed};
}

}  // namespace weft::detail

namespace weft {

/// Which of a normalisation's gradients to work out.
struct NormGradientMask {
  bool input = true, weight = true, bias = true;
};

/// Those that were not asked for are undefined. The parameters' are float when the input has 16 bits.
template <Floating T, LayoutPolicy Layout>
struct NormGradients {
  Tensor<T, Layout> input;
  Tensor<detail::Compute<T>> weight, bias;
};

namespace detail {

[[gnu::noinline]] inline NormGradientMask needed_gradients(const InputGrads& result) {
  return {result.needs(0), result.needs(1), result.needs(2)};
}

template <class T>
[[gnu::noinline]] void set_gradients(InputGrads& result, const NormGradients<T, any_layout>& gradients) {
  result.set(0, gradients.input);
  result.set(1, gradients.weight);
  result.set(2, gradients.bias);
}

/// Holds the tensors that a backward kernel reads and writes. `grad` and `x` are dense.
template <class T>
struct BackwardCall {
  using C = Compute<T>;

  [[gnu::noinline]] BackwardCall(const TensorBase& grad, const TensorBase& x, const TensorBase& given_weight,
                                 double eps, const TensorBase& moments, const Shape& parameter_shape,
                                 NormGradientMask mask)
      : grad(grad), input(x), moments(moments), weight(given_weight), eps(eps) {
    if (mask.input) gradients.input = DynTensor<T>(allocate(dtype_of<T>, x.shape(), x.layout(), device()));
    if (mask.weight)
      gradients.weight = Tensor<C>(allocate(dtype_of<C>, parameter_shape, LayoutKind::contiguous, device()));
    if (mask.bias) gradients.bias = Tensor<C>(allocate(dtype_of<C>, parameter_shape, LayoutKind::contiguous, device()));
  }

  Device device() const { return input.device(); }

  [[gnu::noinline]] norms::NormBackward<T> job() const {
    return {elements<T>(grad),
            elements<T>(input),
            weight.as<C>(),
            eps,
            moments_data(moments),
            elements<T>(gradients.input),
            elements<C>(gradients.weight),
            elements<C>(gradients.bias)};
  }
  [[gnu::noinline]] gpu::NormBackward gpu_job() const {
    return {gpu_view(grad),
            gpu_view(input),
            weight.view(),
            eps,
            gpu_view(moments),
            gpu_view(gradients.input),
            gpu_view(gradients.weight),
            gpu_view(gradients.bias)};
  }

  const TensorBase &grad, &input, &moments;
  OptionalElements weight;
  double eps;
  NormGradients<T, any_layout> gradients;

 private:
  template <class U>
  static U* elements(const TensorBase& tensor) {
    return tensor.defined() ? reinterpret_cast<U*>(body(tensor).data()) : nullptr;
  }
};

}  // namespace detail
}  // namespace weft
