#pragma once

#include <vector>

#include "weft/core/function_ref.hpp"
#include "weft/cpu/optimizer_steps.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail {

/// Elements [begin, end) of tensor `item` in a list.
struct ListBlock {
  Index item, begin, end;
};

/// Cuts a list of tensors, each with a `size`, into blocks that depend on the sizes alone.
template <class Item, class Block = ListBlock>
std::vector<Block> cut_into_blocks(const std::vector<Item>& items) {
  constexpr Index length = 4096;
  std::vector<Block> blocks;
  Index index = 0;
  for (const Item& item : items) {
    for (Index at = 0; at < item.size; at += length) blocks.push_back({index, at, smaller(at + length, item.size)});
    ++index;
  }
  return blocks;
}

/// Calls `task(k)` for each of `count` blocks, on all threads at once. The task's arithmetic must be in a function of
/// its own, so that the compiler cannot move it out of the scope that flushes denormals.
template <class Task>
void for_each_block(std::size_t count, const Task& task) {
  parallel_for(static_cast<Index>(count), 4, [&](Index begin, Index end) {
    const kernels::FlushDenormals flush;
    for (Index k = begin; k < end; ++k) task(k);
  });
}

}  // namespace weft::detail
