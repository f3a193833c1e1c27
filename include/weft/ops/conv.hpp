#pragma once

#include <cstdint>
#include <string_view>

#include "weft/core/checks.hpp"
#include "weft/core/per_axis.hpp"
#include "weft/ops/conv_passes.hpp"
#include "weft/ops/operands.hpp"
#include "weft/ops/reshape.hpp"

// Convolutions take x (N, C, spatial...), or (C, spatial...) for one item, and keep its layout. The weight may have any
// layout. The bias has one value for each output channel, and an undefined one means none.
namespace weft {

namespace detail {

struct SamePadding {};

/// Numbers, or `same_padding`.
template <int rank>
struct ConvPadding : PerAxis<rank> {
  using PerAxis<rank>::PerAxis;
  constexpr ConvPadding(const PerAxis<rank>& sizes) : PerAxis<rank>(sizes) {}
  constexpr ConvPadding(SamePadding /*tag*/) : PerAxis<rank>(0), same(true) {}

  bool same = false;
};

}  // namespace detail

/// `{.padding = same_padding}` keeps the spatial sizes, and needs a stride of 1. An odd position goes at the end.
inline constexpr detail::SamePadding same_padding;

template <int rank>
struct ConvOptions {
  PerAxis<rank> stride = 1;
  detail::ConvPadding<rank> padding = 0;
  PerAxis<rank> dilation = 1;
  Index groups = 1;
};

template <int rank>
struct ConvTransposeOptions {
  PerAxis<rank> stride = 1, padding = 0;
  /// Added to the end of each axis, to choose among the sizes that a strided convolution maps to the size of `x`.
  PerAxis<rank> output_padding = 0;
  Index groups = 1;
  PerAxis<rank> dilation = 1;
};

namespace detail {

[[gnu::noinline]] inline void check_same_stride(std::string_view op, const Shape& stride) {
  if (stride != Shape::filled(stride.rank(), 1)) fail(op, {"'stride' is ", stride, ", expected 1 with same_padding."});
}

/// The arguments of a convolution of any rank. Only a transposed one has an output padding.
struct ConvCall {
  std::string_view op;
  Shape stride, padding, dilation;
  Index groups;
  bool same = false;
  Shape output_padding = {};

  [[gnu::noinline]] ConvSizes checked(const Shape& x, const Shape& weight, const TensorBase& bias) const {
    const int rank = stride.rank();
    check_options();
    if (x.rank() != rank + 2 && x.rank() != rank + 1) {
      fail(op, {"'x' has shape ", x, ", expected ", rank + 2, " axes, or ", rank + 1, " without the batch."});
    }
    if (weight.rank() != rank + 2 || weight.product(2, rank + 2) == 0) {
      fail(op, {"'weight' has shape ", weight, ", expected ", rank + 2, " axes and a kernel that is not empty."});
    }
    if (weight[0] % groups != 0) {
      fail(op, {"'weight' has shape ", weight, ", expected a first size that 'groups', ", groups, ", divides."});
    }
    const Shape batched = x.rank() == rank + 2 ? x : x.inserted(0, 1);
    check_sizes(op, {weight[1], groups});
    ConvSizes sizes{{batched[0], weight[1] * groups, weight[0], groups, {}}, rank};
    const Index takes = transposed() ? weight[0] : sizes.shape.in_channels;
    if (batched[1] != takes) {
      fail(op, {"'x' has shape ", x, ", expected ", takes, " channels for a 'weight' of shape ", weight,
                " with 'groups' ", groups, "."});
    }
    if (bias.defined()) check_shape(op, "bias", bias.shape(), {transposed() ? sizes.shape.in_channels : weight[0]});
    for (int axis = 0; axis < rank; ++axis) {
      sizes.shape.axes[3 - rank + axis] = checked_axis(axis, batched[axis + 2], weight[axis + 2]);
    }
    return sizes;
  }

 private:
  /// Small enough that no sum or product of an option with another can overflow.
  static constexpr Index largest_option = INT32_MAX;

  bool transposed() const { return !output_padding.empty(); }

  [[gnu::noinline]] void check_range(std::string_view name, const Shape& values, Index least) const {
    for (const Index value : values) check_between(op, name, value, least, largest_option);
  }

  void check_options() const {
    check_range("stride", stride, 1);
    check_range("padding", padding, 0);
    check_range("dilation", dilation, 1);
    check_range("groups", {groups}, 1);
    check_range("output_padding", output_padding, 0);
    if (same) check_same_stride(op, stride);
    for (int axis = 0; axis < output_padding.rank(); ++axis) {
      if (output_padding[axis] < larger(stride[axis], dilation[axis])) continue;
      fail(op, {"'output_padding' is ", output_padding, ", expected less than 'stride', ", stride, ", or 'dilation', ",
                dilation, "."});
    }
  }

  ConvAxis checked_axis(int axis, Index size, Index kernel) const {
    check_sizes(op, {kernel, dilation[axis]});
    const Index reach = dilation[axis] * (kernel - 1) + 1, padded = size + 2 * padding[axis];
    // The kernels skip every tap that misses the image, so only the padding at the start has to be named.
    if (same && size > 0) return {size, size, kernel, 1, (reach - 1) / 2, dilation[axis]};
    if (!transposed()) {
      if (padded < reach) {
        fail(op, {"spatial axis ", axis, " of 'x' has size ", padded, " with its padding, expected at least the ",
                  reach, " that the kernel spans."});
      }
      return {size, (padded - reach) / stride[axis] + 1, kernel, stride[axis], padding[axis], dilation[axis]};
    }
    check_sizes(op, {size, stride[axis]});
    const Index grown = (size - 1) * stride[axis] - 2 * padding[axis] + reach + output_padding[axis];
    if (grown < 1) {
      fail(op, {"spatial axis ", axis, " of the result would have size ", grown, ", expected 1 or more.\n",
                "Use less 'padding' than ", padding, "."});
    }
    return {grown, size, kernel, stride[axis], padding[axis], dilation[axis]};
  }
};

template <int rank>
ConvCall conv_call(std::string_view op, const ConvOptions<rank>& options) {
  return {op,
          options.stride.to_shape(),
          options.padding.to_shape(),
          options.dilation.to_shape(),
          options.groups,
          options.padding.same};
}

template <int rank>
ConvCall conv_call(std::string_view op, const ConvTransposeOptions<rank>& options) {
  ConvCall call =
      conv_call<rank>(op, ConvOptions<rank>{options.stride, options.padding, options.dilation, options.groups});
  call.output_padding = options.output_padding.to_shape();
  return call;
}

template <bool transposed, class T, class L, class W, class B>
[[gnu::noinline]] DynOf<T, L, W, B> convolve_any(const ConvCall& call, LayoutKind layout, const Tensor<T, L>& x,
                                                 const Tensor<T, W>& weight, const Tensor<T, B>& bias) {
  const Convolution<transposed> op{call.checked(x.shape(), weight.shape(), bias), layout, &conv_passes<DynTensor<T>>};
  if (x.rank() == op.sizes.rank + 2) return dispatch<DynTensor<T>>(op, x, weight, bias);
  const auto batch = dispatch<DynTensor<T>>(op, reshape(x, x.shape().inserted(0, 1)), weight, bias);
  return to_dense(reshape(batch, batch.shape().erased(0)), layout);
}

/// After a mistake, the result has the weight's element type, so that the layers that follow do not repeat the error.
template <bool transposed, class T, class L, class Weight, class Bias = Tensor<T>>
ResultOf<typename Weight::value_type, DenseOf<L>, Weight, Bias> convolve(const ConvCall& call, const Tensor<T, L>& x,
                                                                         const Weight& weight, const Bias& bias = {}) {
  if constexpr (require_floating<typename Weight::value_type>() &&
                require_same_elements<T, typename Weight::value_type, typename Bias::value_type>()) {
    return ResultOf<T, DenseOf<L>, Weight, Bias>(
        convolve_any<transposed>(call, dense_kind(kind(x)), as_operand(x), as_operand(weight), as_operand(bias)));
  } else {
    return {};
  }
}

}  // namespace detail

/// x (N, C_in, L) with weight (C_out, C_in / groups, kL).
auto conv1d(const TensorLike auto& x, const TensorLike auto& weight, const TensorLike auto& bias,
            const ConvOptions<1>& options = {}) {
  return detail::convolve<false>(detail::conv_call("conv1d", options), x, weight, bias);
}
auto conv1d(const TensorLike auto& x, const TensorLike auto& weight, const ConvOptions<1>& options = {}) {
  return detail::convolve<false>(detail::conv_call("conv1d", options), x, weight);
}

/// x (N, C_in, H, W) with weight (C_out, C_in / groups, kH, kW).
auto conv2d(const TensorLike auto& x, const TensorLike auto& weight, const TensorLike auto& bias,
            const ConvOptions<2>& options = {}) {
  return detail::convolve<false>(detail::conv_call("conv2d", options), x, weight, bias);
}
auto conv2d(const TensorLike auto& x, const TensorLike auto& weight, const ConvOptions<2>& options = {}) {
  return detail::convolve<false>(detail::conv_call("conv2d", options), x, weight);
}

/// x (N, C_in, D, H, W) with weight (C_out, C_in / groups, kD, kH, kW).
auto conv3d(const TensorLike auto& x, const TensorLike auto& weight, const TensorLike auto& bias,
            const ConvOptions<3>& options = {}) {
  return detail::convolve<false>(detail::conv_call("conv3d", options), x, weight, bias);
}
auto conv3d(const TensorLike auto& x, const TensorLike auto& weight, const ConvOptions<3>& options = {}) {
  return detail::convolve<false>(detail::conv_call("conv3d", options), x, weight);
}

/// The adjoint of conv1d: x (N, C_in, L) with weight (C_in, C_out / groups, kL).
auto conv_transpose1d(const TensorLike auto& x, const TensorLike auto& weight, const TensorLike auto& bias,
                      const ConvTransposeOptions<1>& options = {}) {
  return detail::convolve<true>(detail::conv_call("conv_transpose1d", options), x, weight, bias);
}
auto conv_transpose1d(const TensorLike auto& x, const TensorLike auto& weight,
                      const ConvTransposeOptions<1>& options = {}) {
  return detail::convolve<true>(detail::conv_call("conv_transpose1d", options), x, weight);
}

/// The adjoint of conv2d: x (N, C_in, H, W) with weight (C_in, C_out / groups, kH, kW).
auto conv_transpose2d(const TensorLike auto& x, const TensorLike auto& weight, const TensorLike auto& bias,
                      const ConvTransposeOptions<2>& options = {}) {
  return detail::convolve<true>(detail::conv_call("conv_transpose2d", options), x, weight, bias);
}
auto conv_transpose2d(const TensorLike auto& x, const TensorLike auto& weight,
                      const ConvTransposeOptions<2>& options = {}) {
  return detail::convolve<true>(detail::conv_call("conv_transpose2d", options), x, weight);
}

/// The adjoint of conv3d: x (N, C_in, D, H, W) with weight (C_in, C_out / groups, kD, kH, kW).
auto conv_transpose3d(const TensorLike auto& x, const TensorLike auto& weight, const TensorLike auto& bias,
                      const ConvTransposeOptions<3>& options = {}) {
  return detail::convolve<true>(detail::conv_call("conv_transpose3d", options), x, weight, bias);
}
auto conv_transpose3d(const TensorLike auto& x, const TensorLike auto& weight,
                      const ConvTransposeOptions<3>& options = {}) {
  return detail::convolve<true>(detail::conv_call("conv_transpose3d", options), x, weight);
}

}  // namespace weft
