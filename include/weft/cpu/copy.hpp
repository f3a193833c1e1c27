#pragma once

#include <cstddef>
#include <cstdint>

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/tiling.hpp"

// Copies depend on an element's size alone, so there are four of them rather than one for each type.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

template <class Word>
inline constexpr int block_side = lanes<Word> < 8 ? lanes<Word> : 8;

/// Copies a tile, of at least one block, whose rows are dense in `to` and whose columns are dense in `from`. The last
/// block each way overlaps the one before, which costs far less than a part of one would.
template <class Word>
void transpose_patch(Word* to, Index to_stride, const Word* from, Index from_stride, Index rows, Index columns) {
  constexpr int side = block_side<Word>;
  for (Index column = 0; column < columns; column += side) {
    column = smaller(column, columns - side);
    for (Index row = 0; row < rows; row += side) {
      row = smaller(row, rows - side);
      Vec<Word, side> block[side];
#pragma GCC unroll 8
      for (int k = 0; k < side; ++k) block[k] = load<Word, side>(from + (column + k) * from_stride + row);
      transpose(block);
#pragma GCC unroll 8
      for (int k = 0; k < side; ++k) store(to + (row + k) * to_stride + column, block[k]);
    }
  }
}

template <class Word>
[[gnu::noinline]] void copy_words(const Patch to, const Patch from, Index rows, Index columns) {
  auto* target = reinterpret_cast<Word*>(to.data);
  const auto* source = reinterpret_cast<const Word*>(from.data);
  if constexpr (sizeof(Word) > 1) {
    if (to.column_stride == 1 && from.scattered() && from.row_stride == 1 &&
        smaller(rows, columns) >= block_side<Word>) {
      return transpose_patch(target, to.row_stride, source, from.column_stride, rows, columns);
    }
  }
  const bool fills = to.column_stride == 1 && from.column_stride == 0 && columns >= lanes<Word>;
  for (Index row = 0; row < rows; ++row, target += to.row_stride, source += from.row_stride) {
    if (fills) {
      Word first;  // memcpy, as the elements are not really Words
      __builtin_memcpy(&first, source, sizeof first);
      for (Index at = 0; at < columns; at += lanes<Word>)
        store(target + smaller(at, columns - lanes<Word>), Vec<Word>(first));
    } else {
      for (Index at = 0; at < columns; ++at) {
        __builtin_memcpy(target + at * to.column_stride, source + at * from.column_stride, sizeof(Word));
      }
    }
  }
}

[[gnu::noinline]] inline void copy_patch(const Patch& to, const Patch& from, Index rows, Index columns, int item_size) {
  if (to.column_stride == 1 && from.column_stride == 1) {
    for (Index row = 0; row < rows; ++row) {
      __builtin_memmove(to.data + row * to.row_stride * item_size, from.data + row * from.row_stride * item_size,
                        static_cast<std::size_t>(columns * item_size));
    }
    return;
  }
  if (item_size == 4) return copy_words<std::uint32_t>(to, from, rows, columns);
  if (item_size == 8) return copy_words<std::uint64_t>(to, from, rows, columns);
  if (item_size == 2) return copy_words<std::uint16_t>(to, from, rows, columns);
  copy_words<std::uint8_t>(to, from, rows, columns);
}

/// to = from, for operands that do not overlap. Strides of `from` may be zero or negative.
[[gnu::noinline]] inline void copy(const Shape& shape, const StridedData& to, const StridedData& from) {
  const StridedData operands[] = {to, from};
  for_each_tile(shape, operands, 2,
                [&](Tile& tile) { copy_patch(tile.patch[0], tile.patch[1], tile.rows, tile.columns, to.item_size); });
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
