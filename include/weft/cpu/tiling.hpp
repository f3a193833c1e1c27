#pragma once

#include <cstddef>
#include <utility>

#include "weft/core/function_ref.hpp"
#include "weft/core/shape.hpp"
#include "weft/cpu/thread_pool.hpp"

// Every loop over strided operands is cut into two-dimensional tiles here, by code that knows no element type. Columns
// run along the axis in which operand 0, the output, is densest.
namespace weft::detail::kernels {

/// Elements of `item_size` bytes, with one stride per axis of the loop.
struct StridedData {
  void* data;
  const Index* strides;
  int item_size;
};

inline constexpr int max_operands = 5;
/// The most elements in a tile that has to pass through a buffer.
inline constexpr Index staged_tile_size = 1024;

/// One operand's part of a tile. Strides count elements.
struct Patch {
  std::byte* data;
  Index row_stride, column_stride;

  /// Whether a row is neither consecutive elements nor one element repeated.
  bool scattered() const { return column_stride != 0 && column_stride != 1; }
};

template <int most_operands>
struct TileOf {
  Index rows, columns;
  Patch patch[most_operands];
};

using Tile = TileOf<max_operands>;

template <int most_operands>
class TilingOf {
 public:
  using Tile = TileOf<most_operands>;

  /// A tile has at most `capacity` elements, in at most `widest` columns.
  TilingOf(const Shape& shape, const StridedData* operands, int count, Index capacity = 4 * staged_tile_size,
           Index widest = 4 * staged_tile_size)
      : operands_(operands), count_(count) {
    for (int axis = 0; axis < shape.rank(); ++axis) insert_axis(shape[axis], axis);
    merge_axes();
    while (rank_ < 2) axes_[rank_++] = {.size = 1, .stride = {}};
    choose_tile(capacity, smaller(widest, capacity));
  }

  Index tile_count() const { return tile_count_; }
  Index tile_size() const { return tile_rows_ * tile_columns_; }

  // The axes that are left once neighbours have merged. The first is along the columns and the second along the rows.
  int rank() const { return rank_; }
  Index size(int axis) const { return axes_[axis].size; }
  Index stride(int axis, int operand) const { return axes_[axis].stride[operand]; }
  Index tiles(int axis) const { return axes_[axis].tiles; }
  Index step(int axis) const { return axis == 0 ? tile_columns_ : axis == 1 ? tile_rows_ : 1; }

  /// The tile that starts at element `offset` of operand 0, which is dense.
  Tile at(Index offset, Index rows, Index columns) const {
    Tile tile = (*this)[0];
    tile.rows = rows;
    tile.columns = columns;
    for (int axis = 0; axis < rank_; ++axis) {
      const Index start = size(axis) == 1 ? 0 : offset / stride(axis, 0) % size(axis);
      for (int k = 0; k < count_; ++k) tile.patch[k].data += start * stride(axis, k) * operands_[k].item_size;
    }
    return tile;
  }

  Tile operator[](Index index) const {
    Tile tile{};
    for (int k = 0; k < count_; ++k) {
      tile.patch[k] = {static_cast<std::byte*>(operands_[k].data), axes_[1].stride[k], axes_[0].stride[k]};
    }
    tile.columns = tile_columns_;
    tile.rows = tile_rows_;
    for (int axis = 0; axis < rank_ && index != 0; ++axis) {
      const Index start = index % axes_[axis].tiles * step(axis);
      index /= axes_[axis].tiles;
      if (axis < 2) (axis == 0 ? tile.columns : tile.rows) = smaller(step(axis), axes_[axis].size - start);
      for (int k = 0; k < count_; ++k) tile.patch[k].data += start * axes_[axis].stride[k] * operands_[k].item_size;
    }
    return tile;
  }

 private:
  struct Axis {
    Index size;
    Index stride[most_operands];
    Index tiles = 1;
  };

  // Keeps the axes sorted by the output's stride, fastest first.
  void insert_axis(Index size, int source) {
    if (size == 1) return;
    int place = rank_++;
    for (; place > 0 && axes_[place - 1].stride[0] > operands_[0].strides[source]; --place) {
      axes_[place] = axes_[place - 1];
    }
    axes_[place].size = size;
    for (int k = 0; k < count_; ++k) axes_[place].stride[k] = operands_[k].strides[source];
  }

  // Two axes become one where every operand steps through them as one.
  void merge_axes() {
    int kept = 0;
    for (int axis = 1; axis < rank_; ++axis) {
      bool merges = true;
      for (int k = 0; k < count_; ++k) merges &= axes_[axis].stride[k] == axes_[kept].stride[k] * axes_[kept].size;
      if (merges) {
        axes_[kept].size *= axes_[axis].size;
      } else {
        axes_[++kept] = axes_[axis];
      }
    }
    if (rank_ > 0) rank_ = kept + 1;
  }

  void choose_tile(Index capacity, Index widest) {
    for (int k = 0; k < count_; ++k) {
      if (axes_[0].stride[k] == 0 || axes_[0].stride[k] == 1) continue;
      capacity = staged_tile_size;
      widest = smaller(widest, capacity);
      // An operand that is dense along another axis is read in squarish tiles with that axis as rows: a transposition.
      for (int axis = 1; axis < rank_; ++axis) {
        if (axes_[axis].stride[k] != 1) continue;
        std::swap(axes_[axis], axes_[1]);
        widest = larger(32, capacity / round_up(axes_[1].size, 16) / 16 * 16);
        break;
      }
    }
    tile_columns_ = smaller(axes_[0].size, widest);
    tile_rows_ = smaller(axes_[1].size, capacity / tile_columns_);
    for (int axis = 0; axis < rank_; ++axis) {
      axes_[axis].tiles = step(axis) == axes_[axis].size ? 1 : ceil_div(axes_[axis].size, step(axis));
      tile_count_ *= axes_[axis].tiles;
    }
  }

  const StridedData* operands_;
  int count_;
  Axis axes_[max_rank];
  int rank_ = 0;
  Index tile_rows_ = 1, tile_columns_ = 1, tile_count_ = 1;
};

/// Calls `body` on tiles that cover `shape` once, from several threads.
[[gnu::noinline]] inline void for_each_tile(const Shape& shape, const StridedData* operands, int count,
                                            FunctionRef<void(Tile&)> body) {
  if (shape.numel() == 0) return;
  const TilingOf<max_operands> tiling(shape, operands, count);
  parallel_for(tiling.tile_count(), grain_for(tiling.tile_size()), [&](Index begin, Index end) {
    for (Index index = begin; index < end; ++index) {
      Tile tile = tiling[index];
      body(tile);
    }
  });
}

}  // namespace weft::detail::kernels
