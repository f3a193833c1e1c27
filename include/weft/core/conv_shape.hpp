#pragma once

#include "weft/core/shape.hpp"

namespace weft::detail {

struct ConvAxis {
  Index input = 1, output = 1, kernel = 1, stride = 1, padding = 0, dilation = 1;
};

/// The sizes of a convolution, as depth, height and width. One with fewer axes leaves the first as they are.
struct ConvShape {
  Index batch, in_channels, out_channels, groups;
  ConvAxis axes[3];

  Index input_pixels() const { return axes[0].input * axes[1].input * axes[2].input; }
  Index output_pixels() const { return axes[0].output * axes[1].output * axes[2].output; }
  Index taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  bool depthwise() const { return groups > 1 && in_channels == groups && out_channels == groups; }
  ConvShape with_batch(Index images) const {
    return {images, in_channels, out_channels, groups, {axes[0], axes[1], axes[2]}};
  }
};

/// A convolution with `rank` spatial axes.
struct ConvSizes {
  ConvShape shape;
  int rank;

  Shape input() const { return sizes(shape.batch, shape.in_channels, &ConvAxis::input); }
  Shape output() const { return sizes(shape.batch, shape.out_channels, &ConvAxis::output); }
  Shape weight() const { return sizes(shape.out_channels, shape.in_channels / shape.groups, &ConvAxis::kernel); }

 private:
  [[gnu::noinline]] Shape sizes(Index items, Index channels, Index ConvAxis::*size) const {
    Shape result{items, channels};
    for (int axis = 3 - rank; axis < 3; ++axis) result.push_back(shape.axes[axis].*size);
    return result;
  }
};

}  // namespace weft::detail
