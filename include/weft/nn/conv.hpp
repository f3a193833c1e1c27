#pragma once

#include <string_view>
#include <type_traits>

#include "weft/core/fields.hpp"
#include "weft/nn/init.hpp"
#include "weft/ops/conv.hpp"

namespace weft {
namespace nn {

template <int rank>
struct ConvLayerOptions {
  PerAxis<rank> stride = 1, padding = 0, dilation = 1;
  Index groups = 1;
  bool bias = true;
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
      return convolve<false>(conv_call(name, geometry), x, weight, bias);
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
