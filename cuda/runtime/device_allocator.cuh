#pragma once

#include <algorithm>
#include <cstddef>
#include <mutex>

#include "runtime/block_cache.cuh"
#include "runtime/streams.cuh"

namespace weft::detail::gpu {

/// One GPU's memory, in the order of its stream: a freed block's next user is queued behind its last. Blocks come from
/// the driver's stream-ordered pool, so neither a miss nor an eviction waits.
class DeviceAllocator {
 public:
  explicit DeviceAllocator(Device device) : device_(device), stream_(stream(device)), cache_(room().total / 2) {}

  void* allocate(std::size_t bytes) {
    const std::size_t size = BlockCache::size_for(bytes);
    const std::lock_guard lock(mutex_);
    void* block = cache_.take(size);
    if (block == nullptr) block = from_driver(size);
    if (block == nullptr) {
      trim();
      block = from_driver(size);
    }
    if (block == nullptr) {
      const Room left = room();
      fail("allocate", {"out of memory on ", device_, ": could not get ", bytes, " bytes. Tensors hold ",
                        stats_.live_bytes, ", and ", left.free, " of ", left.total, " are free."});
    }
    stats_.live_bytes += bytes;
    stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.live_bytes);
    return block;
  }

  void deallocate(void* block, std::size_t bytes) noexcept {
    const std::lock_guard lock(mutex_);
    stats_.live_bytes -= bytes;
    cache_.keep(block, BlockCache::size_for(bytes), ToDriver{stream_});
  }

  MemoryStats stats() {
    const std::lock_guard lock(mutex_);
    stats_.cached_bytes = cache_.bytes();
    return stats_;
  }

  void reset_peak() {
    const std::lock_guard lock(mutex_);
    stats_.peak_bytes = stats_.live_bytes;
  }

  void empty_cache() {
    const std::lock_guard lock(mutex_);
    trim();
  }

  void set_cache_limit(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    cache_.shrink_to(cache_.limit = bytes, ToDriver{stream_});
  }

 private:
  struct Room {
    std::size_t free = 0, total = 0;
  };
  struct ToDriver {
    cudaStream_t stream;
    void operator()(void* block) const { check_later(cudaFreeAsync(block, stream)); }
  };

  Room room() const {
    Room found;
    make_current(device_);
    check(cudaMemGetInfo(&found.free, &found.total), "cudaMemGetInfo");
    return found;
  }

  /// Null if there is no room.
  void* from_driver(std::size_t size) {
    void* block = nullptr;
    const cudaError_t status = cudaMallocAsync(&block, size, stream(device_));
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check(status, "cudaMallocAsync");
    ++stats_.system_allocations;
    return block;
  }

  /// The pool can only give memory back to the system once the stream has got to the calls that free it.
  void trim() {
    cache_.shrink_to(0, ToDriver{stream_});
    wait_for(device_);
    cudaMemPool_t pool = nullptr;
    check(cudaDeviceGetMemPool(&pool, device_.index()), "cudaDeviceGetMemPool");
    check(cudaMemPoolTrimTo(pool, 0), "cudaMemPoolTrimTo");
  }

  Device device_;
  cudaStream_t stream_;
  std::mutex mutex_;
  BlockCache cache_;
  MemoryStats stats_{};
};

}  // namespace weft::detail::gpu
