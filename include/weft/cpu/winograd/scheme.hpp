#pragma once

#include "weft/core/conv_shape.hpp"
#include "weft/cpu/math_settings.hpp"
#include "weft/cpu/winograd/patches.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace winograd {

/// How the method applies to a 3 x 3 convolution, or to a 4 x 4 one with a stride of 2.
template <class Real>
struct Scheme {
  [[gnu::noinline]] Scheme(const ConvShape& shape, bool backward)
      : filter_side(shape.axes[2].kernel / shape.axes[2].stride),
        taps(filter_side * filter_side),
        points((patch_side + filter_side - 1) * (patch_side + filter_side - 1)),
        inputs(shape.axes[2].stride == 1 ? shape.in_channels : 4 * round_up(shape.in_channels, lanes<Real>)) {
    const ConvAxis &height = shape.axes[1], &width = shape.axes[2];
    const PixelBox input{{}, {shape.batch, 1, height.input, width.input}};
    const PixelBox output{{}, {shape.batch, 1, height.output, width.output}};
    const Index stride = width.stride, reach = filter_side - 1;
    if (backward) {
      sources = {output, patch_side + reach, 1, reach - height.padding / stride, reach - width.padding / stride};
      targets = {input, patch_side, stride, height.padding % stride, width.padding % stride};
    } else {
      sources = {input, patch_side + reach, stride, height.padding, width.padding};
      targets = {output, patch_side, 1, 0, 0};
    }
  }

  Index filter_side, taps, points;
  /// The input channels, in all phases.
  Index inputs;
  Lattice sources{}, targets{};
};

/// Whether the method applies and is faster, judged by the shapes alone. With `paired`, plain products cost half.
template <class Real>
bool suits(const ConvShape& shape, bool backward, bool paired) {
  const auto& [depth, height, width] = shape.axes;
  const auto fits = [&shape](const ConvAxis& a) {
    return a.stride == shape.axes[2].stride && a.stride <= 2 && a.kernel == a.stride + 2 && a.dilation == 1 &&
           a.padding >= 0 && a.padding < a.kernel && a.input > 0 && a.output > 0;
  };
  const Index in = shape.in_channels, out = shape.out_channels;
  if (shape.groups != 1 || depth.input * depth.output * depth.kernel != 1 || depth.padding != 0) return false;
  if (!fits(height) || !fits(width) || smaller(in, out) < lanes<Real> || !cpu_math().winograd) return false;
  // Costs are in products. At each point, a transform costs as much as this many.
  constexpr double transform = 5.5;
  const Scheme<Real> scheme(shape, backward);
  const auto pairs = static_cast<double>(scheme.inputs * out), channels = static_cast<double>(scheme.inputs + out);
  const double each_point =
      static_cast<double>(scheme.targets.patches().pixels()) * (pairs + transform * channels) + transform * pairs;
  const double plain =
      static_cast<double>(shape.batch * shape.output_pixels()) * static_cast<double>(shape.taps() * in * out);
  return static_cast<double>(scheme.points) * each_point < (paired ? 0.4 : 0.8) * plain;
}

}  // namespace winograd
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
