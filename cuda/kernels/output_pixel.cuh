#pragma once

#include "weft/core/window_axis.hpp"

namespace weft::detail::gpu {

/// Element `index` of the output of a PoolShape. Neighbouring threads get neighbouring elements in either layout.
struct OutputPixel {
  Index image = 0, z = 0, y = 0, x = 0, channel;

  constexpr OutputPixel(const PoolShape& shape, Index index) : channel(index % shape.channels) {
    index /= shape.channels;
    x = index % shape.axes[2].outputs;
    index /= shape.axes[2].outputs;
    y = index % shape.axes[1].outputs;
    index /= shape.axes[1].outputs;
    z = index % shape.axes[0].outputs;
    image = index / shape.axes[0].outputs;
  }

  /// Where this channel of this image starts in the input. Its positions are `shape.channels` apart.
  constexpr Index origin(const PoolShape& shape) const {
    return image * shape.axes[0].inputs * shape.axes[1].inputs * shape.axes[2].inputs * shape.channels + channel;
  }
};

}  // namespace weft::detail::gpu
