#pragma once

#include <cstddef>
#include <cstdint>

#include "weft/core/memory_stats.hpp"
#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

inline constinit thread_local std::uint64_t wait_count = 0;

/// Transfers, waiting, and what gpu/devices.hpp offers.
struct Runtime {
  virtual int device_count() = 0;
  virtual void wait(Device device) = 0;
  /// Waits for the device's work, and throws the first fault that a kernel reported.
  virtual void synchronize(Device device) = 0;
  /// Consecutive bytes, from or to a GPU. Once it returns, host memory may be read or reused, unless it is pinned: see
  /// Memory::wait_for_copies. Only a copy to memory that is not pinned waits for the device.
  virtual void transfer(void* to, Device to_device, const void* from, Device from_device, std::size_t bytes) = 0;
  virtual void* native_stream(Device device) = 0;

  virtual MemoryStats stats(Device device) = 0;
  virtual void reset_peak(Device device) = 0;
  virtual void empty_cache(Device device) = 0;
  virtual void set_cache_limit(Device device, std::size_t bytes) = 0;

 protected:
  ~Runtime() = default;
};

}  // namespace weft::detail::gpu
