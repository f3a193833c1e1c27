#pragma once

#include <map>
#include <utility>
#include <vector>

#include "kernels/runs.cuh"

// One launch for many tensors. Their addresses travel in the kernel's argument, so nothing is copied to the device
// first.
namespace weft::detail::gpu::lists {

/// A block takes a chunk of one tensor, and each thread a few neighbours at a time.
inline constexpr Index chunk = 4096;
inline constexpr int neighbours = 4;

/// An Entry describes a tensor, and has its `size`.
template <class Entry, int capacity>
class Batch {
 public:
  bool full() const { return count_ == capacity; }
  Index blocks() const { return first_block_[count_]; }

  void add(const Entry& entry) {
    const Index end = blocks() + blocks_for(entry.size, chunk);
    check_block_count(end);
    entries_[count_] = entry;
    first_block_[++count_] = static_cast<int>(end);
  }

  /// Calls `f(entry, first, count)` for each few elements that are this thread's.
  template <class F>
  WEFT_INLINE void for_share(const Block& block, const F& f) const {
    int low = 0;
    for (int high = count_; high - low > 1;) {
      const int middle = (low + high) / 2;
      (first_block_[middle] <= block.index() ? low : high) = middle;
    }
    const Entry& entry = entries_[low];
    const Index begin = (block.index() - first_block_[low]) * chunk;
    const Index end = entry.size - begin < chunk ? entry.size : begin + chunk;
    for (Index first = begin + block.thread() * neighbours; first < end; first += Block::size * neighbours) {
      f(entry, first, end - first < neighbours ? static_cast<int>(end - first) : neighbours);
    }
  }

 private:
  Entry entries_[capacity] = {};
  int first_block_[capacity + 1] = {};
  int count_ = 0;
};

template <class T>
using Few = runs::Items<Compute<T>, neighbours>;

template <class T>
WEFT_INLINE Few<T> load_few(const void* data, Index first, int count) {
  const auto items = runs::load<neighbours>(static_cast<const T*>(data) + first, 1, count);
  Few<T> values;
  WEFT_UNROLL
  for (int k = 0; k < neighbours; ++k) values.at[k] = items.at[k];
  return values;
}

template <class T>
WEFT_INLINE void store_few(void* data, Index first, int count, const Few<T>& values) {
  runs::Items<T, neighbours> items;
  WEFT_UNROLL
  for (int k = 0; k < neighbours; ++k) items.at[k] = static_cast<T>(values.at[k]);
  runs::store(static_cast<T*>(data) + first, 1, count, items);
}

/// Calls `f(T{}, device, items)` with the items of each device and floating type. Empty ones are left out.
template <class Item, class F>
void for_each_kind(const Item* items, Index count, const F& f) {
  std::map<std::pair<int, DType>, std::vector<const Item*>> kinds;
  for (const Item* item = items; item != items + count; ++item) {
    if (item->size != 0) kinds[{item->device.index(), item->dtype}].push_back(item);
  }
  for (const auto& kind : kinds) {
    visit_floating(kind.first.second, [&](auto element) { f(element, Device::cuda(kind.first.first), kind.second); });
  }
}

}  // namespace weft::detail::gpu::lists
