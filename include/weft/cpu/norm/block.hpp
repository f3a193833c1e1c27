#pragma once

#include <utility>

#include "weft/cpu/norm/tile.hpp"

// How a tile is read when the two tensors' layouts differ: in square blocks, one of which is transposed.

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// Within each 16-byte part, lanes in turn from the low or the high halves of `a` and `b`.
template <int high, class C, int N, int... lane>
[[gnu::always_inline]] inline Vec<C, N> zip_within_parts(Vec<C, N> a, Vec<C, N> b,
                                                         std::integer_sequence<int, lane...> /*lanes*/) {
  constexpr int part = 16 / sizeof(C);
  return __builtin_shufflevector(a.raw, b.raw,
                                 (lane / part * part + high * part / 2 + lane % part / 2 + lane % 2 * N)...);
}

/// The even or the odd 16-byte parts of `a`, then those of `b`.
template <int odd, class C, int N, int... lane>
[[gnu::always_inline]] inline Vec<C, N> unzip_parts(Vec<C, N> a, Vec<C, N> b,
                                                    std::integer_sequence<int, lane...> /*lanes*/) {
  constexpr int part = 16 / sizeof(C);
  return __builtin_shufflevector(a.raw, b.raw, ((lane / part * 2 + odd) * part + lane % part)...);
}

/// Transposes within 16-byte parts and then moves whole parts, as those are the shuffles that processors do fastest.
template <class C, int N>
[[gnu::always_inline]] inline void transpose_by_parts(Vec<C, N> (&rows)[N]) {
  constexpr int part = 16 / sizeof(C), parts = N / part;
  constexpr std::make_integer_sequence<int, N> each_lane;
#pragma GCC unroll 8
  for (int round = 1; round < N; round *= 2) {
    Vec<C, N> mixed[N];
#pragma GCC unroll 32
    for (int pair = 0; pair < N / 2; ++pair) {
      if (round < part) {
        const int from = pair / (part / 2) * part + pair % (part / 2);
        mixed[2 * pair] = zip_within_parts<0>(rows[from], rows[from + part / 2], each_lane);
        mixed[2 * pair + 1] = zip_within_parts<1>(rows[from], rows[from + part / 2], each_lane);
      } else if constexpr (parts > 1) {
        const int from = pair / part * 2 * part + pair % part;
        mixed[pair] = unzip_parts<0>(rows[from], rows[from + part], each_lane);
        mixed[pair + N / 2] = unzip_parts<1>(rows[from], rows[from + part], each_lane);
      }
    }
#pragma GCC unroll 64
    for (int row = 0; row < N; ++row) rows[row] = mixed[row];
  }
}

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
  transpose_by_parts(turned);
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
