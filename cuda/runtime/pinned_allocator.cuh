#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/block_cache.cuh"
#include "runtime/streams.cuh"

namespace weft::detail::gpu {

/// Page-locked host memory, and the copies that are under way in each block of it. Blocks are kept for reuse, since
/// locking pages is slow and unlocking them waits for the GPUs.
class PinnedAllocator {
 public:
  static PinnedAllocator& instance() {
    static auto* const allocator = new PinnedAllocator;
    return *allocator;
  }

  void* allocate(std::size_t bytes) {
    check_exists(Device::cuda());
    const std::size_t size = BlockCache::size_for(bytes);
    const std::lock_guard lock(mutex_);
    collect();
    void* block = cache_.take(size);
    if (block == nullptr) block = from_driver(size);
    if (block == nullptr) {
      cache_.shrink_to(0, to_driver);
      block = from_driver(size);
    }
    if (block == nullptr) fail("pin_memory", {"out of memory: could not lock ", bytes, " bytes."});
    live_.emplace(static_cast<std::byte*>(block), Block{block, size, {}});
    return block;
  }

  void deallocate(void* address) noexcept {
    const std::lock_guard lock(mutex_);
    Block block = std::move(live_.extract(static_cast<std::byte*>(address)).mapped());
    if (block.copies.empty()) return cache_.keep(address, block.size, to_driver);
    busy_bytes_ += block.size;
    busy_.push_back(std::move(block));
  }

  bool contains(const void* address) {
    const std::lock_guard lock(mutex_);
    return find(address) != nullptr;
  }

  /// Before a copy on `device` from or to the block around `address`: it must not overtake those of other GPUs.
  void order_after_copies(const void* address, Device device) {
    const std::lock_guard lock(mutex_);
    for (const Copy& copy : find(address)->copies) {
      if (copy.device != device) copy.end->hold_back(device);
    }
  }

  /// A copy from or to the block around `address` has just been queued on `device`.
  void note_copy(const void* address, Device device, bool downloads) {
    // Made under the lock, the mark is the latest on its stream, and so stands for the earlier ones.
    const std::lock_guard lock(mutex_);
    Copy copy{std::make_shared<StreamMark>(device), device, downloads};
    std::vector<Copy>& copies = find(address)->copies;
    std::erase_if(copies, [&](const Copy& earlier) {
      if (earlier.device != device) return false;
      copy.downloads |= earlier.downloads;
      return true;
    });
    copies.push_back(std::move(copy));
  }

  void wait_for_copies(const void* address) {
    while (true) {
      std::unique_lock lock(mutex_);
      Block* const block = find(address);
      if (block == nullptr || block->copies.empty()) return;
      const Copy copy = block->copies.back();
      lock.unlock();
      if (!copy.end->reached()) copy.end->wait();
      lock.lock();
      std::erase_if(block->copies, [&](const Copy& other) { return other.end == copy.end; });
      lock.unlock();
      if (copy.downloads) raise_faults(copy.device);
    }
  }

 private:
  static constexpr std::size_t cache_limit = std::size_t{1} << 30, busy_limit = std::size_t{1} << 30;

  struct Copy {
    std::shared_ptr<StreamMark> end;
    Device device;
    bool downloads;
  };
  struct Block {
    void* start;
    std::size_t size;
    std::vector<Copy> copies;
  };

  static void* from_driver(std::size_t size) {
    void* block = nullptr;
    const cudaError_t status = cudaHostAlloc(&block, size, cudaHostAllocPortable);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check(status, "cudaHostAlloc");
    return block;
  }
  static void to_driver(void* block) { check_later(cudaFreeHost(block)); }

  Block* find(const void* address) {
    const auto* const byte = static_cast<const std::byte*>(address);
    auto after = live_.upper_bound(byte);
    if (after == live_.begin()) return nullptr;
    auto& [start, block] = *--after;
    return byte < start + block.size ? &block : nullptr;
  }

  /// Takes back the freed blocks whose copies are done. A host that is too far ahead of the GPUs waits for them.
  void collect() {
    for (; !busy_.empty(); busy_.pop_front()) {
      const Block& oldest = busy_.front();
      for (const Copy& copy : oldest.copies) {
        if (copy.end->reached()) continue;
        if (busy_bytes_ <= busy_limit) return;
        copy.end->wait();
      }
      busy_bytes_ -= oldest.size;
      cache_.keep(oldest.start, oldest.size, to_driver);
    }
  }

  std::mutex mutex_;
  std::map<const std::byte*, Block> live_;
  /// Freed, but perhaps still being copied. Oldest first.
  std::deque<Block> busy_;
  std::size_t busy_bytes_ = 0;
  BlockCache cache_{cache_limit};
};

}  // namespace weft::detail::gpu
