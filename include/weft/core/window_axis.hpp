#pragma once

#include "weft/core/shape.hpp"

namespace weft::detail {

/// Positions first, first + step... below `end`, along one axis.
struct WindowSpan {
  Index first, end, step = 1;
};

/// Where the windows of a pool lie along one axis. With a `kernel` of 0 they are adaptive, and cover the inputs evenly:
/// 5 into 3 gives [0, 2), [1, 4) and [3, 5).
struct WindowAxis {
  Index inputs = 1, outputs = 1, kernel = 0, stride = 1, padding = 0, dilation = 1;

  /// The part of window `output` that lies inside the input.
  constexpr WindowSpan span(Index output) const {
    if (kernel == 0) return {output * inputs / outputs, ceil_div((output + 1) * inputs, outputs)};
    const Index start = output * stride - padding;
    return {start < 0 ? start + round_up(-start, dilation) : start,
            smaller(start + (kernel - 1) * dilation + 1, inputs), dilation};
  }
};

/// Data of (images, depth, height, width, channels). A contiguous tensor has an image for each plane, and one channel.
/// With fewer spatial axes, the first are left as they are.
struct PoolShape {
  Index images, channels;
  WindowAxis axes[3] = {};
};

}  // namespace weft::detail
