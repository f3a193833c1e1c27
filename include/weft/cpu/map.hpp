#pragma once

#include <cstddef>
#include <utility>

#include "weft/core/allocator.hpp"
#include "weft/cpu/copy.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/tiling.hpp"

// Pointwise kernels. Each function compiles to one loop, over rows that are dense or one repeated element; anything
// else is brought into that form through a buffer.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

using TileKernel = void (*)(const void* function, const Tile& tile);

/// An input that broadcasts, as it would lie if it were dense in the output's order of axes.
struct Repacking {
  Shape distinct;
  Strides strides;
  /// Whether it would otherwise pass through a buffer, several times over.
  bool pays = false;

  [[gnu::noinline]] Repacking(const Shape& shape, const Index* output, const Index* input)
      : distinct(shape), strides(shape) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (input[axis] == 0) distinct[axis] = 1;
    }
    for (int axis = 0; axis < shape.rank(); ++axis) {
      strides[axis] = distinct[axis] == 1 ? 0 : 1;
      for (int other = 0; other < shape.rank(); ++other) {
        if (output[other] < output[axis]) strides[axis] *= distinct[other];
      }
      pays |= output[axis] == 1 && strides[axis] == 1 && input[axis] != 1;
    }
    pays &= distinct.numel() <= shape.numel() / 4;
  }
};

/// `operands` has the output and then the inputs. It may be changed.
[[gnu::noinline]] inline void map_tiles(const Shape& shape, StridedData* operands, int count, TileKernel kernel,
                                        const void* function) {
  for (int k = 1; k < count && shape.numel() >= parallel_grain; ++k) {
    const Repacking repacking(shape, operands[0].strides, operands[k].strides);
    if (!repacking.pays) continue;
    const Scratch<std::byte> elements(repacking.distinct.numel() * operands[k].item_size);
    const StridedData packed{elements.data(), repacking.strides.begin(), operands[k].item_size};
    copy(repacking.distinct, packed, std::exchange(operands[k], packed));
    return map_tiles(shape, operands, count, kernel, function);
  }
  for_each_tile(shape, operands, count, [&](Tile& tile) {
    alignas(64) std::byte buffers[max_operands][staged_tile_size * sizeof(double)];
    const Patch output = tile.patch[0];
    for (int k = 0; k < count; ++k) {
      if (!tile.patch[k].scattered()) continue;
      const Patch staged{buffers[k], tile.columns, 1};
      if (k > 0) copy_patch(staged, tile.patch[k], tile.rows, tile.columns, operands[k].item_size);
      tile.patch[k] = staged;
    }
    kernel(function, tile);
    if (output.scattered()) copy_patch(output, tile.patch[0], tile.rows, tile.columns, operands[0].item_size);
  });
}

/// Reads one operand of a tile as vectors of N lanes. A bool arrives as a mask, fit to select among such vectors.
template <class T, int N>
struct PatchReader {
  /// A repeated element is read from here, as a branch for each vector would cost more than most formulas do.
  struct Copies {
    T elements[N];
  };

  const T *row, *source = nullptr;
  T* copies;
  Index row_stride, position_mask;

  PatchReader(const Patch& patch, Copies&& room)
      : row(reinterpret_cast<const T*>(patch.data)),
        copies(room.elements),
        row_stride(patch.row_stride),
        position_mask(patch.column_stride == 0 ? 0 : -1) {}

  [[gnu::always_inline]] void start_row() {
    source = position_mask == 0 ? copies : row;
    if (position_mask != 0) return;
    const T element = *row;
    for (int lane = 0; lane < N; ++lane) copies[lane] = element;
  }

  [[gnu::always_inline]] auto read(Index at, Index count) const {
    const auto value = load<T, N>(source + (at & position_mask), count);
    if constexpr (std::same_as<T, bool>) {
      return convert<SameWidthInt<char[vector_bytes / N]>>(value) != 0;
    } else {
      return value;
    }
  }
};

template <class Out, int N, class F, class... In>
[[gnu::always_inline]] inline void map_rows(const F function, const Tile& tile, PatchReader<In, N>... in) {
  auto* out = reinterpret_cast<Out*>(tile.patch[0].data);
  const Index rows = tile.rows, columns = tile.columns, row_stride = tile.patch[0].row_stride;
  // Without AVX-512 it is slow to store a part of a vector, so a row runs over into the next, unless that is an input.
  const bool runs_over =
      vector_bytes < 64 && row_stride == columns && ((static_cast<const void*>(in.row) != out) && ...);
  for (Index row = 0; row < rows; ++row, out += row_stride, ((in.row += in.row_stride), ...)) {
    (in.start_row(), ...);
    const Index room = runs_over ? (rows - row) * columns : columns;
    for (Index at = 0; at < columns; at += N) {
      const auto value = function(in.read(at, columns - at)...);
      if constexpr (std::same_as<Out, bool>) {
        store(out + at, convert<std::uint8_t>(value & 1), room - at);
      } else {
        store(out + at, value, room - at);
      }
    }
  }
}

template <class... T>
inline constexpr int common_lanes = [] {
  Index fewest = vector_bytes;
  ((fewest = smaller(fewest, lanes<T>)), ...);
  return static_cast<int>(fewest);
}();

template <class Out, class... In, class F, std::size_t... k>
[[gnu::always_inline]] inline void map_patches(const F& function, const Tile& tile,
                                               std::index_sequence<k...> /*inputs*/) {
  constexpr int width = common_lanes<Out, In...>;
  map_rows<Out, width>(function, tile, PatchReader<In, width>(tile.patch[k + 1], {})...);
}

/// The kernel for out = f(in...), where `f` takes and gives Vecs. The output may be an input, but may not overlap one.
template <class F, class Out, class... In>
[[gnu::flatten]] void map_kernel(const void* function, const Tile& tile) {
  map_patches<Out, In...>(*static_cast<const F*>(function), tile, std::index_sequence_for<In...>{});
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
