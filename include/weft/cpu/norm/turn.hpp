#pragma once

#include <cstddef>

#include "weft/cpu/copy.hpp"
#include "weft/cpu/norm/tile.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// Moves a pointer or an offset on by one addition. Left alone, g++ keeps each row's offset of a block, far more than
/// registers hold.
template <class T>
[[gnu::always_inline]] inline void step(T& place, Index by) {
  place += by;
  asm("" : "+r"(place));
}

/// Writes a tile's gradient to `kept_grad` in the input's layout, by square blocks that are transposed in registers, a
/// band of channels at a time. Hardware prefetchers follow neither tensor in that order. So each block fetches a part
/// of the contiguous one's next band, and of the channels-last one's next positions, as those lie in memory.
template <class T>
[[gnu::noinline]] void turn_gradient(const Tile<T>& tile, bool to_channels_last) {
  using Word = SameWidthInt<T>;
  constexpr int side = lanes<Word>;
  const auto* const from = reinterpret_cast<const Word*>(tile.grad);
  auto* const to = reinterpret_cast<Word*>(tile.kept_grad);
  const Index channels = tile.channels, positions = tile.positions;
  const Index to_stride = tile.stride, from_stride = tile.grad_stride;
  if (smaller(channels, positions) < side) {
    return copy_patch({reinterpret_cast<std::byte*>(to), to_stride, 1},
                      {reinterpret_cast<std::byte*>(const_cast<Word*>(from)), 1, from_stride},
                      to_channels_last ? positions : channels, to_channels_last ? channels : positions, sizeof(T));
  }
  const Word *const by_channel = to_channels_last ? from : to, *const by_position = to_channels_last ? to : from;
  const Index channel_stride = to_channels_last ? from_stride : to_stride;
  Index in_order = positions * (to_channels_last ? to_stride : from_stride) + tile.first_channel * (positions - 1);
  for (Index channel = 0; channel < channels; channel += side) {
    for (Index position = 0; position < positions; position += side, in_order += side * side) {
      // The last block each way overlaps the one before.
      const Index c = smaller(channel, channels - side), p = smaller(position, positions - side);
      const Index row = to_channels_last ? p : c, column = to_channels_last ? c : p;
      Vec<Word> block[side];
      const Word* source = from + column * from_stride + row;
#pragma GCC unroll 32
      for (int k = 0; k < side; ++k) {
        if (k > 0) step(source, from_stride);
        block[k] = load(source);
        prefetch(by_position, in_order + k * side);
      }
      transpose(block);
      Word* target = to + row * to_stride + column;
      Index later = (c + side) * channel_stride + p;
#pragma GCC unroll 32
      for (int k = 0; k < side; ++k) {
        if (k > 0) step(target, to_stride), step(later, channel_stride);
        store(target, block[k]);
        prefetch(by_channel, later);
      }
    }
  }
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
