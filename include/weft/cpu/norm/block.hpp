#pragma once

#include "weft/cpu/norm/tile.hpp"

// How a tile is read when the two tensors' layouts differ: in square blocks, one of which is transposed.

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// Reads a block of at most one vector each way and turns it in registers: lane r of `block[c]` is `from[r * stride +
/// c]`.
template <class T>
[[gnu::noinline]] void load_transposed(const T* from, Index stride, Index rows, Index columns, Vec<Compute<T>>* block) {
  constexpr int width = lanes<T>;
  Vec<Compute<T>> turned[width];
  if (rows == width && columns == width) [[likely]] {
#pragma GCC unroll 16
    for (int row = 0; row < width; ++row) turned[row] = load(from + row * stride);
  } else {
    for (int row = 0; row < width; ++row) block[row] = row < rows ? load(from + row * stride, columns) : 0;
#pragma GCC unroll 16
    for (int row = 0; row < width; ++row) turned[row] = block[row];
  }
  transpose(turned);
#pragma GCC unroll 16
  for (int column = 0; column < width; ++column) block[column] = turned[column];
}

/// At most one vector of channels by one vector of positions.
struct Block {
  Index channel, position, channels, positions;

  /// A row is what lies side by side in memory.
  Index rows(contiguous /*layout*/) const { return channels; }
  Index rows(channels_last /*layout*/) const { return positions; }
  Index columns(contiguous /*layout*/) const { return positions; }
  Index columns(channels_last /*layout*/) const { return channels; }
};

/// Where the rows of a block in the next strip lie, as offsets from the tile's start.
struct Lookahead {
  Index first_in_contiguous, stride_in_contiguous, first_in_channels_last, stride_in_channels_last;

  Index offset(contiguous /*layout*/, Index row) const { return first_in_contiguous + row * stride_in_contiguous; }
  Index offset(channels_last /*layout*/, Index row) const {
    return first_in_channels_last + row * stride_in_channels_last;
  }
};

/// Calls `visit(block, lookahead)` on each block of a tile, through all channels for one strip of positions after
/// another. Hardware prefetchers follow neither tensor in that order, hence the lookahead.
template <class T, class Visit>
[[gnu::always_inline]] inline void for_each_block(const Tile<T>& tile, Visit visit) {
  constexpr Index width = lanes<T>, strip = 32;
  // A strip across all channels is one run of a channels-last tensor, which comes fastest when asked for in order.
  const bool one_run = tile.channels == tile.position_stride;
  for (Index first = 0; first < tile.positions; first += strip) {
    const Index end = smaller(first + strip, tile.positions);
    Index in_run = end * tile.position_stride;
    for (Index channel = 0; channel < tile.channels; channel += width) {
      const Index channels = smaller(width, tile.channels - channel);
      for (Index position = first; position < end; position += width, in_run += width * channels) {
        const Lookahead ahead{tile.offset(contiguous{}, channel, position + strip), tile.channel_stride,
                              one_run ? in_run : tile.offset(channels_last{}, channel, position + strip),
                              one_run ? channels : tile.position_stride};
        visit(Block{channel, position, channels, smaller(width, end - position)}, ahead);
      }
    }
  }
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
