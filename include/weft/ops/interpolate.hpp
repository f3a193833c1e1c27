#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "weft/ops/resample.hpp"

namespace weft {

/// `linear` takes one spatial axis, `bilinear` and `bicubic` two, and `trilinear` three. The others take any.
enum class Interpolation : std::uint8_t { nearest, nearest_exact, linear, bilinear, trilinear, bicubic, area };

namespace detail {

/// One number for all spatial axes, or one for each.
struct ScaleFactors {
  template <class... Number>
  requires(sizeof...(Number) <= 3 && (std::is_arithmetic_v<Number> && ...)) constexpr ScaleFactors(Number... factors)
      : values{static_cast<double>(factors)...}, count(sizeof...(Number)) {}

  double operator[](int axis) const { return values[count == 1 ? 0 : axis]; }

  double values[3];
  int count;
};

}  // namespace detail

/// Give either `size` or `scale_factor`, each as one value for all spatial axes or as one for each.
struct InterpolateOptions {
  Shape size = {};
  detail::ScaleFactors scale_factor = {};
  Interpolation mode = Interpolation::nearest;
  /// Lines up the centres of the corner pixels, rather than their outer edges. For the linear and cubic modes.
  bool align_corners = false;
};

namespace detail {

struct Interpolate {
  static constexpr std::string_view name = "interpolate";

  ScaleFactors factors;
  Interpolation mode;
  bool align_corners;

  template <class Real>
  [[gnu::noinline]] void taps(int axis, Index inputs, Index outputs, kernels::TapSink sink) const {
    if (mode == Interpolation::area) return list_adaptive_means(inputs, outputs, sink);
    for (Index output = 0; output < outputs; ++output) {
      if (mode <= Interpolation::nearest_exact) {
        sink(output, nearest(axis, inputs, outputs, output), 1);
      } else if (mode != Interpolation::bicubic && inputs == outputs) {
        sink(output, output, 1);
      } else {
        blend(centre<Real>(axis, inputs, outputs, output), inputs, output, sink);
      }
    }
  }

  /// How many inputs lie between neighbouring outputs. Positions are rounded in the types that PyTorch uses.
  template <class Real>
  Real step(int axis, Index inputs, Index outputs) const {
    return factors.count > 0 ? Real(1 / factors[axis]) : Real(inputs) / Real(outputs);
  }

  Index nearest(int axis, Index inputs, Index outputs, Index output) const {
    const bool exact = mode == Interpolation::nearest_exact;
    if (!exact && outputs == inputs) return output;
    if (!exact && outputs == 2 * inputs) return output / 2;
    const double position = (static_cast<double>(output) + (exact ? 0.5 : 0)) * step<float>(axis, inputs, outputs);
    constexpr double floats_are_whole = 0x1p23;
    return smaller(static_cast<Index>(position < floats_are_whole ? float(position) : position), inputs - 1);
  }

  template <class Real>
  double centre(int axis, Index inputs, Index outputs, Index output) const {
    if (align_corners) return outputs > 1 ? Real(inputs - 1) / Real(outputs - 1) * Real(output) : 0;
    return step<Real>(axis, inputs, outputs) * (Real(output) + Real(0.5)) - Real(0.5);
  }

  void blend(double position, Index inputs, Index output, kernels::TapSink sink) const {
    const bool cubic = mode == Interpolation::bicubic;
    if (!cubic && position < 0) position = 0;
    const double below = __builtin_floor(position), fraction = position - below;
    for (int k = cubic ? -1 : 0; k < (cubic ? 3 : 2); ++k) {
      const double distance = __builtin_fabs(k - fraction);
      const Index source = larger(0, smaller(static_cast<Index>(below) + k, inputs - 1));
      sink(output, source, cubic ? cubic_weight(distance) : 1 - distance);
    }
  }

  /// Keys's cubic convolution kernel.
  static double cubic_weight(double d) {
    constexpr double a = -0.75;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
  }
};

[[gnu::noinline]] inline Shape interpolated_sizes(const Shape& shape, const InterpolateOptions& options) {
  constexpr std::string_view op = "interpolate";
  const int spatial = shape.rank() - 2;
  if (spatial < 1 || spatial > 3 || shape.product(2, shape.rank()) == 0) {
    fail(op, {"'x' has shape ", shape, ", expected [batch, channels] and 1 to 3 spatial axes that are not empty."});
  }
  constexpr int axes_of_mode[] = {0, 0, 1, 2, 3, 2, 0};
  const int wanted = axes_of_mode[static_cast<int>(options.mode)];
  if (wanted != 0 && wanted != spatial) {
    fail(op, {"'x' has shape ", shape, ", expected ", wanted + 2, " axes for this 'mode'."});
  }
  if (wanted == 0 && options.align_corners) fail(op, {"'align_corners' is set, expected a linear or cubic 'mode'."});
  const ScaleFactors& factors = options.scale_factor;
  if (options.size.empty() == (factors.count == 0)) {
    fail(op, {"got ", factors.count == 0 ? "neither" : "both", " of 'size' and 'scale_factor', expected one."});
  }
  if (const int count = factors.count + options.size.rank(); count != 1 && count != spatial) {
    fail(op, {factors.count == 0 ? "'size'" : "'scale_factor'", " has ", count,
              " values, expected one, or one for each of the ", spatial, " spatial axes."});
  }
  check_setting(op, "size", options.size, 1);
  if (factors.count == 0) return options.size.rank() == 1 ? Shape::filled(spatial, options.size[0]) : options.size;
  Shape sizes;
  for (int axis = 0; axis < spatial; ++axis) {
    const double size = static_cast<double>(shape[axis + 2]) * factors[axis];
    if (!(size >= 1 && size <= INT32_MAX)) {
      fail(op, {"'scale_factor' is ", factors[axis], ", expected one that turns ", shape[axis + 2], " into 1 to ",
                INT32_MAX, "."});
    }
    sizes.push_back(static_cast<Index>(size));
  }
  return sizes;
}

}  // namespace detail

/// Resizes the spatial axes of `x` (batch, channels, spatial...), and keeps its layout:
/// `interpolate(x, {.scale_factor = 2})`, `interpolate(x, {.size = {32, 48}, .mode = Interpolation::bilinear})`.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::DenseOf<Layout>> interpolate(const Tensor<T, Layout>& x, const InterpolateOptions& options) {
  const detail::Interpolate rule{options.scale_factor, options.mode, options.align_corners};
  return detail::resample(rule, x, detail::interpolated_sizes(x.shape(), options));
}

}  // namespace weft
