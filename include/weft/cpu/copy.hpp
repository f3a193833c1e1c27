#pragma once

#include <cstdint>

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/tiling.hpp"

// Copies depend on an element's size alone, so there are four of them rather than one for each type.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// Copies a tile whose rows are dense in `to` and whose columns are dense in `from`.
template <class Word>
void transpose_patch(Word* to, Index to_stride, const Word* from, Index from_stride, Index rows, Index columns) {
  constexpr int side = lanes<Word>;
  for (Index row = 0; row < rows; row += side) {
    for (Index column = 0; column < columns; column += side) {
      const Index height = smaller(side, rows - row), width = smaller(side, columns - column);
      Vec<Word> block[side] = {};
      for (Index k = 0; k < width; ++k) block[k] = load(from + (column + k) * from_stride + row, height);
      transpose(block);
      for (Index k = 0; k < height; ++k) store(to + (row + k) * to_stride + column, block[k], width);
    }
  }
}

template <class Word>
[[gnu::noinline]] void copy_words(const Patch& to, const Patch& from, Index rows, Index columns) {
  auto* target = reinterpret_cast<Word*>(to.data);
  const auto* source = reinterpret_cast<const Word*>(from.data);
  const bool by_vectors = to.column_stride == 1 && !from.scattered();
  if constexpr (sizeof(Word) == 4) {
    if (!by_vectors && to.column_stride == 1 && from.row_stride == 1 && rows >= 4 && columns >= 4) {
      return transpose_patch(target, to.row_stride, source, from.column_stride, rows, columns);
    }
  }
  for (Index row = 0; row < rows; ++row, target += to.row_stride, source += from.row_stride) {
    if (by_vectors) {
      Word first;  // memcpy, as the elements are not really Words
      __builtin_memcpy(&first, source, sizeof first);
      for (Index at = 0; at < columns; at += lanes<Word>) {
        store(target + at, from.column_stride == 0 ? Vec<Word>(first) : load(source + at, columns - at), columns - at);
      }
    } else {
      for (Index at = 0; at < columns; ++at) {
        __builtin_memcpy(target + at * to.column_stride, source + at * from.column_stride, sizeof(Word));
      }
    }
  }
}

inline void copy_patch(const Patch& to, const Patch& from, Index rows, Index columns, int item_size) {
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
