#pragma once

#include <cstddef>

#include "platform.cuh"
#include "runtime/device_allocator.cuh"
#include "runtime/transfers.cuh"

namespace weft::detail::gpu {

struct CudaMemory final : Memory {
  void* allocate(Device device, std::size_t bytes) override {
    return per_device<DeviceAllocator>(device).allocate(bytes);
  }
  void deallocate(Device device, void* block, std::size_t bytes) noexcept override {
    per_device<DeviceAllocator>(device).deallocate(block, bytes);
  }

  void* allocate_pinned(std::size_t bytes) override { return PinnedAllocator::instance().allocate(bytes); }
  void deallocate_pinned(void* block) noexcept override { PinnedAllocator::instance().deallocate(block); }
  bool is_pinned(const void* address) override { return PinnedAllocator::instance().contains(address); }
  void wait_for_copies(const void* address) override { PinnedAllocator::instance().wait_for_copies(address); }
};

struct CudaRuntime final : Runtime {
  int device_count() override { return census().count; }

  void wait(Device device) override { wait_for(device); }

  void synchronize(Device device) override {
    wait_for(device);
    raise_faults(device);
  }

  void transfer(void* to, Device to_device, const void* from, Device from_device, std::size_t bytes) override {
    if (bytes == 0) return;
    if (from_device.is_cpu()) return upload(to, to_device, from, bytes);
    if (to_device.is_cpu()) return download(to, from, from_device, bytes);
    copy_between(to, to_device, from, from_device, bytes);
  }

  void* native_stream(Device device) override { return stream(device); }

  MemoryStats stats(Device device) override { return per_device<DeviceAllocator>(device).stats(); }
  void reset_peak(Device device) override { per_device<DeviceAllocator>(device).reset_peak(); }
  void empty_cache(Device device) override { per_device<DeviceAllocator>(device).empty_cache(); }
  void set_cache_limit(Device device, std::size_t bytes) override {
    per_device<DeviceAllocator>(device).set_cache_limit(bytes);
  }
};

inline const Install<Memory, CudaMemory> install_memory;
inline const Install<Runtime, CudaRuntime> install_runtime;

}  // namespace weft::detail::gpu
