#pragma once

#include <numeric>

#include "lines.cuh"
#include "norm_sets.cuh"
#include "platform.cuh"

// The backward of GroupNorm and BatchNorm when the input and the gradient lie in different layouts. A block reads a
// square tile of each in the order in which it lies, and one of the two is transposed in shared memory.
namespace weft::detail::gpu::linewise {

/// 256 threads stand in 8 rows of 32, and each has 4 cells, down one column, of a tile of 32 by 32.
inline constexpr int tile_edge = std::gcd(Block::size, coalesced_threads);
inline constexpr int thread_rows = Block::size / tile_edge;
inline constexpr int thread_cells = ceil_div(tile_edge, thread_rows);

/// The spare column puts both a row's elements and a column's in different banks.
template <class C>
struct StagedTile {
  C values[tile_edge][tile_edge + 1];
};

/// One thread's view of the tile that its block has come to.
struct Tile {
  NormSizes sizes;
  Index sample, first_channel, first_position, end_position;
  int column, row;

  constexpr bool has_channel(int channel) const { return first_channel + channel < sizes.channels; }
  /// `channel` counts from the tile's first, which stands in for those beyond the tensor's edge.
  constexpr Index plane(int channel) const {
    return sample * sizes.channels + first_channel + (has_channel(channel) ? channel : 0);
  }

  /// The thread's cells that are inside a tensor of this layout. Columns run along the axis that varies fastest.
  template <bool is_channels_last>
  constexpr Batch cells() const {
    const Index columns = is_channels_last ? sizes.channels : sizes.positions;
    const Index rows = is_channels_last ? sizes.positions : sizes.channels;
    const Index x = (is_channels_last ? first_channel : first_position) + column;
    const Index top = is_channels_last ? first_position : first_channel;
    const int reach = x < columns ? static_cast<int>(smaller(rows - top, tile_edge)) - row : 0;
    return {{top + row, (sample * rows + top + row) * columns + x}, thread_rows * columns, thread_rows, reach};
  }

  /// Gives each thread its cells, or zeros, of two tensors: `direct`, in the stated layout, and `crossed`, in the
  /// other.
  template <bool is_channels_last, class T, class C>
  WEFT_DEVICE void read(const Block& block, StagedTile<C>& staged, const T* direct, const T* crossed,
                        C (&from_direct)[thread_cells], C (&from_crossed)[thread_cells]) const {
    const Batch own = cells<is_channels_last>(), other = cells<!is_channels_last>();
    T kept[thread_cells] = {}, passed[thread_cells] = {};
    WEFT_UNROLL
    for (int k = 0; k < thread_cells; ++k) {
      if (other.has(k)) passed[k] = crossed[other[k].offset];
      if (own.has(k)) kept[k] = direct[own[k].offset];
    }
    block.barrier();  // the last tile has been read
    WEFT_UNROLL
    for (int k = 0; k < thread_cells; ++k) {
      if (other.has(k)) staged.values[row + k * thread_rows][column] = passed[k];
    }
    block.barrier();
    WEFT_UNROLL
    for (int k = 0; k < thread_cells; ++k) {
      from_direct[k] = kept[k];
      from_crossed[k] = own.has(k) ? staged.values[column][row + k * thread_rows] : 0;
    }
  }
};

/// Each block takes a run of tiles: `part_length` positions of some of one sample's channels.
struct Tiling {
  NormSizes sizes;
  Index across, part_length, parts;

  explicit Tiling(const NormSizes& sizes) : sizes(sizes), across(ceil_div(sizes.channels, tile_edge)) {
    const Index wanted = parts_to_fill(sizes.samples * across, ceil_div(sizes.positions, tile_edge));
    part_length = round_up(ceil_div(sizes.positions, wanted), tile_edge);
    parts = ceil_div(sizes.positions, part_length);
  }

  Index blocks() const { return sizes.samples * parts * across; }
  WEFT_DEVICE Index part(const Block& block) const { return block.index() / across % parts; }
  WEFT_DEVICE Tile first_tile(const Block& block) const {
    const Index first = part(block) * part_length;
    return {.sizes = sizes,
            .sample = block.index() / across / parts,
            .first_channel = block.index() % across * tile_edge,
            .first_position = first,
            .end_position = smaller(first + part_length, sizes.positions),
            .column = block.thread() % tile_edge,
            .row = block.thread() / tile_edge};
  }
};

/// Works in channels-last order whichever tensor has it, because there a thread stays on one plane.
template <class T, bool input_is_channels_last, class C = Compute<T>>
struct SumMixedGradient {
  struct Shared {
    StagedTile<C> staged;
    Exchange exchange;
  };

  Tiling tiling;
  const T *input, *grad;
  SetMoments<C> known;
  Sums* sums;

  WEFT_DEVICE void operator()(const Block& block, Shared& shared) const {
    Tile tile = tiling.first_tile(block);
    const Index plane = tile.plane(tile.column);
    const C center = known.center(plane);
    Sums total{};
    for (; tile.first_position < tile.end_position; tile.first_position += tile_edge) {
      C x[thread_cells], g[thread_cells];
      if constexpr (input_is_channels_last) {
        tile.read<true>(block, shared.staged, input, grad, x, g);
      } else {
        tile.read<true>(block, shared.staged, grad, input, g, x);
      }
      Pair<C> some{};
      WEFT_UNROLL
      for (int k = 0; k < thread_cells; ++k) some = some + Pair<C>{g[k], g[k] * (x[k] - center)};
      total = total + static_cast<Sums>(some);
    }
    total = combine_in_team(block, shared.exchange, tile_edge, thread_rows, total, Add{});
    if (tile.row == 0 && tile.has_channel(tile.column))
      sums[plane * tiling.parts + tiling.part(block)] = known.standardised(plane, total);
  }
};

/// Works in the input's order, which is also that of its gradient.
template <class T, bool input_is_channels_last, class C = Compute<T>>
struct WriteMixedGradient {
  using Shared = StagedTile<C>;

  Tiling tiling;
  const T *input, *grad;
  const PlaneFormula<C>* formulas;
  T* grad_input;

  WEFT_DEVICE void operator()(const Block& block, Shared& shared) const {
    Tile tile = tiling.first_tile(block);
    PlaneFormula<C> formula[thread_cells];
    WEFT_UNROLL
    for (int k = 0; k < thread_cells; ++k)
      formula[k] = formulas[tile.plane(input_is_channels_last ? tile.column : tile.row + k * thread_rows)];
    for (; tile.first_position < tile.end_position; tile.first_position += tile_edge) {
      C x[thread_cells], g[thread_cells];
      tile.read<input_is_channels_last>(block, shared, input, grad, x, g);
      const Batch cells = tile.cells<input_is_channels_last>();
      WEFT_UNROLL
      for (int k = 0; k < thread_cells; ++k) {
        if (cells.has(k)) grad_input[cells[k].offset] = static_cast<T>(formula[k](x[k], g[k]));
      }
    }
  }
};

}  // namespace weft::detail::gpu::linewise
