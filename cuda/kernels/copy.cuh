#pragma once

#include <utility>

#include "kernels/runs.cuh"
#include "platform.cuh"

namespace weft::detail::gpu {

/// Where element `index`, counted in row-major order, lies at `strides`.
WEFT_HOST_DEVICE inline Index offset_of(Index index, const Shape& shape, const Strides& strides) {
  Index offset = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    offset += index % shape.begin()[axis] * strides.begin()[axis];
    index /= shape.begin()[axis];
  }
  return offset;
}

/// Writes `value` if there is no `from`.
template <class Word>
struct CopyRun {
  static constexpr int length = 16 / sizeof(Word);

  Word* to;
  const Word* from;
  Word value;
  runs::Runs<2, length> plan;

  WEFT_INLINE void operator()(Index index) const {
    const runs::Run<2> run = plan[index];
    runs::Items<Word, length> items;
    if (from != nullptr) {
      items = runs::load<length>(from + run.offset[1], plan.step(1), run.count);
    } else {
      WEFT_UNROLL
      for (int k = 0; k < length; ++k) items.at[k] = value;
    }
    runs::store(to + run.offset[0], plan.step(0), run.count, items);
  }
};

/// A copy whose two sides are dense along different axes. Each block passes a square through shared memory, so that
/// both its reads and its writes are coalesced.
template <class Word>
class Transposition {
 public:
  static constexpr int edge = sizeof(Word) == 8 ? 32 : 64;

  struct Shared {
    /// The padding puts the elements of a column in different banks.
    Word tile[edge][edge + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];
  };

  Transposition(Word* to, const Word* from, runs::Loop<2> loop, int crossing) : to_(to), from_(from), rank_(loop.rank) {
    std::swap(loop.axes[1], loop.axes[crossing]);
    const auto tiles_along = [&](int axis) { return blocks_for(loop.axes[axis].size, axis < 2 ? edge : 1); };
    for (int axis = 0; axis < rank_; ++axis) blocks_ *= tiles_along(axis);
    for (int axis = 0; axis < rank_; ++axis) {
      const auto& along = loop.axes[axis];
      axes_[axis] = {runs::Divisor(tiles_along(axis), blocks_), along.size, along.stride[0], along.stride[1]};
    }
  }

  Index blocks() const { return blocks_; }

  template <class Block>
  WEFT_DEVICE void operator()(const Block& block, Shared& shared) const {
    const Axis &across = axes_[0], &down = axes_[1];
    Index index = block.index();
    const Index left = across.tiles.divide(index) * edge, top = down.tiles.divide(index) * edge;
    Word* to = to_ + left * across.to + top * down.to;
    const Word* from = from_ + left * across.from + top;
    WEFT_NO_UNROLL
    for (int axis = 2; axis < rank_; ++axis) {
      const Index position = axes_[axis].tiles.divide(index);
      to += position * axes_[axis].to;
      from += position * axes_[axis].from;
    }
    const Index columns = across.size - left, rows = down.size - top;
    for (int at = block.thread(); at < edge * edge; at += Block::size) {
      const int column = at / edge, row = at % edge;
      if (row < rows && column < columns) shared.tile[row][column] = from[column * across.from + row];
    }
    block.barrier();
    for (int at = block.thread(); at < edge * edge; at += Block::size) {
      const int row = at / edge, column = at % edge;
      if (row < rows && column < columns) to[row * down.to + column * across.to] = shared.tile[row][column];
    }
  }

 private:
  struct Axis {
    runs::Divisor tiles;
    Index size = 1, to = 0, from = 0;
  };

  Word* to_;
  const Word* from_;
  int rank_;
  Index blocks_ = 1;
  Axis axes_[max_rank];
};

}  // namespace weft::detail::gpu
