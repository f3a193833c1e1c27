#pragma once

#include <string_view>
#include <type_traits>

#include "weft/core/fields.hpp"
#include "weft/nn/init.hpp"
#include "weft/ops/conv.hpp"
#include "weft/ops/pad.hpp"

namespace weft {
namespace nn {

template <int rank>
struct ConvLayerOptions {
  PerAxis<rank> stride = 1;
  detail::ConvPadding<rank> padding = 0;
  PerAxis<rank> dilation = 1;
  Index groups = 1;
  bool bias = true;
  /// The constant mode pads with zeros.
  PadMode padding_mode = PadMode::constant;
};

template <int rank>
struct ConvTransposeLayerOptions {
  PerAxis<rank> stride = 1, padding = 0, output_padding = 0;
  Index groups = 1;
  bool bias = true;
  PerAxis<rank> dilation = 1;
};

}  // namespace nn

namespace detail {

template <int rank>
void check_per_axis(std::string_view layer, std::string_view name, const PerAxis<rank>& values, Index least) {
  for (int axis = 0; axis < rank; ++axis) check_at_least(layer, name, values[axis], least);
}

/// The padding mode is known only at run time, and must not cost a subclass that never uses it another rule.
template <class T, class L>
concept CanRepeatPositions =
    !WrappedResults<L> || requires(const IndexSelect& op, const Tensor<T, L>& x, const Tensor<i64>& ids) {
  L::subclass::rule(op, x, ids);
};

/// `x` with the padding of `call`, made of its own elements. `call` is left with none.
template <class T, class L>
[[gnu::noinline]] Tensor<T, L> take_padding(ConvCall& call, PadMode mode, Tensor<T, L> x, const Shape& weight) {
  const int rank = call.stride.rank();
  const ConvSizes sizes = call.checked(x.shape(), weight, Tensor<T>());
  const OnDevice beside(x.device());
  for (int axis = 0; axis < rank; ++axis) {
    const Index before = sizes.shape.axes[3 - rank + axis].padding;
    const Index after = call.same ? call.dilation[axis] * (weight[axis + 2] - 1) - before : before;
    if (after == 0) continue;
    if constexpr (CanRepeatPositions<T, L>) {
      x = index_select(x, axis - rank, padded_positions(mode, x.size(axis - rank), before, after));
    } else {
      fail(call.op, {"'padding_mode' needs a rule for index_select, which ", L::subclass::name, " lacks."});
    }
  }
  call.padding = Shape::filled(rank, 0);
  call.same = false;
  return x;
}

/// (N, in_channels, spatial...) -> (N, out_channels, spatial...), in the layout of the input.
template <class P, int rank, bool transposed>
struct ConvLayer {
  using Options = std::conditional_t<transposed, nn::ConvTransposeLayerOptions<rank>, nn::ConvLayerOptions<rank>>;

  Parameter<P> weight;
  Parameter<Flat<P>> bias;
  Options options;
  WEFT_MODULE(ConvLayer, weight, bias, options);

  ConvLayer(Index in_channels, Index out_channels, const PerAxis<rank>& kernel_size, const Options& given = {})
      : options(given) {
    check(in_channels, out_channels, kernel_size);
    Shape shape = transposed ? Shape{in_channels, out_channels / options.groups}
                             : Shape{out_channels, in_channels / options.groups};
    for (int axis = 0; axis < rank; ++axis) shape.push_back(kernel_size[axis]);
    check_sizes(name, shape);
    const Index fan_in = shape.product(1, shape.rank());
    weight = uniform_parameter<P>(shape, fan_in);
    if (options.bias) bias = uniform_parameter<Flat<P>>({out_channels}, fan_in);
  }

  void reset_parameters() const { reset_uniform(weight.shape().product(1, weight.rank()), weight, bias); }

  auto operator()(const TensorLike auto& x) const {
    if constexpr (transposed) {
      const ConvTransposeOptions<rank> geometry{options.stride, options.padding, options.output_padding, options.groups,
                                                options.dilation};
      return convolve<true>(conv_call(name, geometry), x, weight, bias);
    } else {
      const ConvOptions<rank> geometry{options.stride, options.padding, options.dilation, options.groups};
      ConvCall call = conv_call(name, geometry);
      if (options.padding_mode == PadMode::constant) return convolve<false>(call, x, weight, bias);
      const auto padded = take_padding(call, options.padding_mode, to_dense(x, kind(x)), weight.shape());
      return decltype(convolve<false>(call, x, weight, bias))(convolve<false>(call, padded, weight, bias));
    }
  }

 private:
  static constexpr const char* names[2][3] = {{"Conv1d", "Conv2d", "Conv3d"},
                                              {"ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"}};
  static constexpr const char* name = names[transposed][rank - 1];

  void check(Index in_channels, Index out_channels, const PerAxis<rank>& kernel_size) const {
    check_at_least(name, "in_channels", in_channels);
    check_at_least(name, "out_channels", out_channels);
    check_at_least(name, "groups", options.groups, 1);
    check_per_axis(name, "kernel_size", kernel_size, 1);
    check_per_axis(name, "stride", options.stride, 1);
    check_per_axis(name, "padding", options.padding, 0);
    check_per_axis(name, "dilation", options.dilation, 1);
    if constexpr (!transposed) {
      if (options.padding.same) check_same_stride(name, options.stride.to_shape());
    }
    if (in_channels % options.groups != 0 || out_channels % options.groups != 0) {
      fail(name, {"'groups' is ", options.groups, ", expected a divisor of both 'in_channels', ", in_channels,
                  ", and 'out_channels', ", out_channels, "."});
    }
  }
};

}  // namespace detail

namespace nn {

/// `nn::Conv2d<P> conv{in_channels, out_channels, 3, {.padding = 1}};`
template <class P = float>
using Conv1d = detail::ConvLayer<P, 1, false>;
template <class P = float>
using Conv2d = detail::ConvLayer<P, 2, false>;
template <class P = float>
using Conv3d = detail::ConvLayer<P, 3, false>;
template <class P = float>
using ConvTranspose1d = detail::ConvLayer<P, 1, true>;
template <class P = float>
using ConvTranspose2d = detail::ConvLayer<P, 2, true>;
template <class P = float>
using ConvTranspose3d = detail::ConvLayer<P, 3, true>;

}  // namespace nn
}  // namespace weft
