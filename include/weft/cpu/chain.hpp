#pragma once

#include <cstddef>

#include "weft/core/layout.hpp"
#include "weft/core/list.hpp"
#include "weft/core/storage.hpp"
#include "weft/cpu/copy.hpp"
#include "weft/cpu/epilogue.hpp"
#include "weft/cpu/map.hpp"
#include "weft/cpu/norm/tile.hpp"
#include "weft/cpu/reduce.hpp"

// Pointwise kernels run one after another on each tile, so that what passes between them never leaves the L1 cache.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// The most tensors that a chain reads and makes.
inline constexpr int max_chain_operands = 48;

/// Its tensors are numbered in the order in which they were added. Strides follow the chain's shape.
class Chain {
 public:
  explicit Chain(const Shape& shape) : shape_(shape) {}

  int add_input(const StridedData& data) { return add_slot(data, false); }
  int add_output(const StridedData& data) { return add_slot(data, true); }
  int add_temporary(int item_size) {
    slots_.push_back({.item_size = item_size});
    return static_cast<int>(slots_.size()) - 1;
  }

  /// slots[0] = kernel(slots[1]...), or a copy if there is no kernel.
  void add_map(TileKernel kernel, const void* function, const int* slots, int count) {
    Link link{kernel, function, count, {}};
    for (int k = 0; k < count; ++k) slots_[link.slots[k] = slots[k]].last_link = static_cast<int>(links_.size());
    links_.push_back(link);
  }

  /// Sums a slot into `result`, whose strides are 0 along the axes that go.
  void add_sum(const ReduceKernels& reducer, int slot, const StridedData& result, double divisor) {
    slots_[slot].last_link = INT32_MAX;
    sums_.push_back({&reducer, slot, operand_count_, divisor, {}, {}, {}});
    operands_[operand_count_++] = result;
  }

  /// Tiles follow the memory of `leader`, which is dense, and need only have strides.
  [[gnu::noinline]] void run(const StridedData& leader) {
    const ChainTiling tiling = prepare(leader);
    fetches_ahead_ = shape_.numel() >= least_fetched_ahead;
    for (Sum& sum : sums_) make_room(sum, tiling);
    parallel_for(tiling.tile_count(), grain_for(tiling.tile_size() * static_cast<Index>(links_.size())),
                 [&](Index begin, Index end) {
                   const Scratch<std::byte> buffers(buffer_count_ * buffer_bytes);
                   for (Index index = begin; index < end; ++index) {
                     run_tile(tiling[index], buffers.data(), &tiling, index);
                   }
                 });
    for (const Sum& sum : sums_) finish_sum(sum, tiling);
  }

  template <class Lazy>
  class AsEpilogue;

 private:
  using ChainTiling = TilingOf<max_chain_operands + 1>;
  using ChainTile = TileOf<max_chain_operands + 1>;
  static constexpr Index tile_capacity = 2048, buffer_bytes = tile_capacity * sizeof(double);
  /// Smaller tensors are likely to be in cache.
  static constexpr Index least_fetched_ahead = Index{1} << 21;

  struct Slot {
    int item_size;
    /// Where it is in `operands_`, if it is in memory.
    int operand = -1;
    bool is_output = false;
    /// Where it is while a tile is worked on, unless that is memory.
    int buffer = -1;
    int last_link = -1;
  };

  struct Link {
    TileKernel kernel;
    const void* function;
    int count;
    int slots[max_operands];
  };

  /// Each tile leaves its sums in `partial`, which is then summed as any tensor would be.
  struct Sum {
    const ReduceKernels* reducer;
    int slot, operand;
    double divisor;
    /// Row-major, so with the tiling's axes reversed.
    Shape partial_shape, kept;
    Ref<Storage> partial;
  };

  int add_slot(const StridedData& data, bool is_output) {
    slots_.push_back({.item_size = data.item_size, .operand = operand_count_, .is_output = is_output});
    operands_[operand_count_++] = data;
    return static_cast<int>(slots_.size()) - 1;
  }

  [[gnu::noinline]] ChainTiling prepare(const StridedData& leader) {
    operands_[0] = leader;
    bool sums_rows = false;
    const ChainTiling plain(shape_, operands_, operand_count_, tile_capacity);
    for (const Sum& sum : sums_) sums_rows |= plain.stride(0, sum.operand) != 0;
    // A sum down the columns gains only from tiles of many rows.
    const ChainTiling tiling = sums_rows ? ChainTiling(shape_, operands_, operand_count_, tile_capacity, 128) : plain;
    share_buffers(tiling[0]);
    return tiling;
  }

  // A buffer is free again after the last link that reads it.
  void share_buffers(const ChainTile& tile) {
    const auto in_memory = [&](const Slot& slot) { return slot.operand >= 0 && !tile.patch[slot.operand].scattered(); };
    List<int> free;
    buffer_count_ = sums_.empty() ? 0 : 2;
    for (int link = 0; link < static_cast<int>(links_.size()); ++link) {
      const Link& next = links_[link];
      for (int k = next.count - 1; k >= 0; --k) {
        Slot& slot = slots_[next.slots[k]];
        if (slot.buffer >= 0 || in_memory(slot)) continue;
        slot.buffer = free.empty() ? buffer_count_++ : free.back();
        if (!free.empty()) free.pop_back();
      }
      for (int k = 0; k < next.count; ++k) {
        Slot& slot = slots_[next.slots[k]];
        if (slot.buffer < 0 || slot.last_link != link) continue;
        free.push_back(slot.buffer);
        slot.last_link = -1;
      }
    }
  }

  [[gnu::noinline]] void run_tile(const ChainTile& whole, std::byte* buffers, const ChainTiling* tiling = nullptr,
                                  Index index = 0) const {
    const Index rows = whole.rows, columns = whole.columns;
    const auto patch_of = [&](const Slot& slot) {
      return slot.buffer < 0 ? whole.patch[slot.operand] : Patch{buffers + slot.buffer * buffer_bytes, columns, 1};
    };
    std::uint64_t filled = 0;
    Tile tile{rows, columns, {}};
    for (const Link& link : links_) {
      if (fetches_ahead_) fetch_ahead(whole, &link - links_.begin());
      for (int k = 0; k < link.count; ++k) {
        const Slot& slot = slots_[link.slots[k]];
        tile.patch[k] = patch_of(slot);
        if (k > 0 && slot.buffer >= 0 && (filled >> link.slots[k] & 1U) == 0) {
          copy_patch(tile.patch[k], whole.patch[slot.operand], rows, columns, slot.item_size);
        }
        filled |= std::uint64_t{1} << link.slots[k];
      }
      const Slot& result = slots_[link.slots[0]];
      if (link.kernel != nullptr) link.kernel(link.function, tile);
      if (link.kernel == nullptr) copy_patch(tile.patch[0], tile.patch[1], rows, columns, result.item_size);
      if (result.is_output && result.buffer >= 0) {
        copy_patch(whole.patch[result.operand], tile.patch[0], rows, columns, result.item_size);
      }
    }
    for (const Sum& sum : sums_) sum_tile(sum, patch_of(slots_[sum.slot]), tile, buffers, *tiling, index);
  }

  /// Asks for a link's share of what follows the tile in memory. Otherwise memory idles while the links in the middle
  /// run.
  void fetch_ahead(const ChainTile& tile, Index link) const {
    constexpr Index line = 64;
    const auto links = static_cast<Index>(links_.size());
    for (int k = 1; k < operand_count_; ++k) {
      const Patch& patch = tile.patch[k];
      if (patch.column_stride != 1 || (tile.rows > 1 && patch.row_stride != tile.columns)) continue;
      const Index bytes = tile.rows * tile.columns * operands_[k].item_size,
                  share = round_up(ceil_div(bytes, links), line);
      for (Index at = link * share; at < smaller((link + 1) * share, bytes); at += line) {
        norms::prefetch(patch.data, bytes + at);
      }
    }
  }

  static void make_room(Sum& sum, const ChainTiling& tiling) {
    for (int axis = tiling.rank() - 1; axis >= 0; --axis) {
      const bool goes = tiling.stride(axis, sum.operand) == 0;
      sum.partial_shape.push_back(goes ? tiling.tiles(axis) : tiling.size(axis));
      sum.kept.push_back(goes ? 1 : tiling.size(axis));
    }
    sum.partial = Ref(new Storage(static_cast<std::size_t>(sum.partial_shape.numel() * sum.reducer->total_size)));
  }

  static void sum_tile(const Sum& sum, Patch terms, const Tile& tile, std::byte* buffers, const ChainTiling& tiling,
                       Index index) {
    const int item_size = sum.reducer->total_size;
    if (terms.column_stride != 1 || (terms.row_stride != tile.columns && tile.rows > 1)) {
      const Patch dense{buffers, tile.columns, 1};
      copy_patch(dense, terms, tile.rows, tile.columns, item_size);
      terms = dense;
    }
    const auto goes = [&](int axis) { return tiling.stride(axis, sum.operand) == 0; };
    const Shape kept{goes(1) ? 1 : tile.rows, goes(0) ? 1 : tile.columns};
    reduce(*sum.reducer, terms.data, {tile.rows, tile.columns}, kept, buffers + buffer_bytes, 1);

    Index offset = 0, step = 1;
    for (int axis = 0; axis < tiling.rank(); index /= tiling.tiles(axis++)) {
      offset += index % tiling.tiles(axis) * (goes(axis) ? 1 : tiling.step(axis)) * step;
      step *= sum.partial_shape[-1 - axis];
    }
    copy_patch({sum.partial->data() + offset * item_size, sum.partial_shape.back(), 1},
               {buffers + buffer_bytes, kept[1], 1}, kept[0], kept[1], item_size);
  }

  void finish_sum(const Sum& sum, const ChainTiling& tiling) const {
    const int item_size = sum.reducer->total_size;
    const Scratch<std::byte> totals(sum.kept.numel() * item_size);
    reduce(*sum.reducer, sum.partial->data(), sum.partial_shape, sum.kept, totals.data(), sum.divisor);
    Strides strides;
    for (int axis = tiling.rank() - 1; axis >= 0; --axis) strides.push_back(tiling.stride(axis, sum.operand));
    const Strides dense = contiguous::strides(sum.kept);
    copy(sum.kept, {operands_[sum.operand].data, strides.begin(), item_size},
         {totals.data(), dense.begin(), item_size});
  }

  Shape shape_;
  /// The first only leads the tiling.
  StridedData operands_[max_chain_operands + 1] = {};
  int operand_count_ = 1, buffer_count_ = 0;
  bool fetches_ahead_ = false;
  List<Slot> slots_;
  List<Link> links_;
  List<Sum> sums_;
};

/// Runs a chain without sums on the blocks of `product`, which is dense, as its kernel finishes them.
template <class Lazy>
class Chain::AsEpilogue final : public Epilogue {
 public:
  AsEpilogue(Chain& chain, const StridedData& product) : chain_(chain), tiling_(chain.prepare(product)) {}

  void finish(const void* first, Index rows, Index row_stride, Index columns) const override {
    const StridedData& product = chain_.operands_[0];
    const Index start =
        (static_cast<const std::byte*>(first) - static_cast<std::byte*>(product.data)) / product.item_size;
    const Index width = tiling_.size(0);
    if (row_stride == columns || rows == 1) {
      // Consecutive elements: up to the end of a line, then whole lines, then the rest.
      const Index count = rows * columns, head = smaller(count, (width - start % width) % width);
      const Index lines = (count - head) / width;
      run_block(start, 1, width, head);
      run_block(start + head, lines, width, width);
      return run_block(start + head + lines * width, 1, width, (count - head) % width);
    }
    const bool one_line = start % width + (rows - 1) * row_stride + columns <= width;
    if (one_line || (row_stride == width && start % width + columns <= width)) {
      return run_block(start, rows, row_stride, columns);
    }
    for (Index row = 0; row < rows; ++row) {
      finish(static_cast<const std::byte*>(first) + row * row_stride * product.item_size, 1, columns, columns);
    }
  }

 private:
  /// The rows lie within one line of the tiling's first axis, or each in the next line.
  void run_block(Index start, Index rows, Index row_stride, Index columns) const {
    if (rows * columns == 0) return;
    const Scratch<std::byte> buffers(chain_.buffer_count_ * buffer_bytes);
    const bool across_lines = row_stride == tiling_.size(0), follows = tiling_.stride(1, 0) == tiling_.size(0);
    for (Index row = 0, height = 0; row < rows; row += height) {
      const Index at = start + row * row_stride;
      height = smaller(rows - row, larger(tile_capacity / columns, 1));
      if (across_lines) height = follows ? smaller(height, tiling_.size(1) - at / row_stride % tiling_.size(1)) : 1;
      for (Index column = 0; column < columns; column += tile_capacity) {
        ChainTile tile = tiling_.at(at + column, height, smaller(tile_capacity, columns - column));
        for (int k = 0; k < chain_.operand_count_ && !across_lines; ++k) {
          tile.patch[k].row_stride = row_stride * tile.patch[k].column_stride;
        }
        chain_.run_tile(tile, buffers.data());
      }
    }
  }

  const Chain& chain_;
  ChainTiling tiling_;
};

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
