#pragma once

#include <cstddef>
#include <cstdint>

#include "weft/core/allocator.hpp"
#include "weft/gpu/runtime.hpp"

namespace weft {

/// 0 without weft::cuda, a driver or a GPU. Using Device::cuda() then says which is missing.
inline int cuda_device_count() {
  detail::gpu::Runtime* const runtime = detail::gpu::installed<detail::gpu::Runtime>;
  return runtime != nullptr ? runtime->device_count() : 0;
}
inline bool cuda_is_available() { return cuda_device_count() > 0; }

/// Waits for all that is queued on a GPU, and throws if a kernel found a fault. Other devices have no queue.
inline void synchronize(Device device) {
  if (device.is_cuda()) detail::gpu::table<detail::gpu::Runtime>().synchronize(device);
}

/// How many times this thread has had to wait for a GPU, as item() does.
inline std::uint64_t gpu_waits() { return detail::gpu::wait_count; }

/// The cudaStream_t of all that weft does on `device`, which becomes the thread's current one. For your own kernels.
inline void* cuda_stream(Device device) {
  if (!device.is_cuda()) detail::fail("cuda_stream", {"'device' is ", device, ", expected a GPU."});
  return detail::gpu::table<detail::gpu::Runtime>().native_stream(device);
}

// The functions of core/allocator.hpp, for any device.

inline MemoryStats memory_stats(Device device) {
  if (device.is_cuda()) return detail::gpu::table<detail::gpu::Runtime>().stats(device);
  return device.is_cpu() ? memory_stats() : MemoryStats{};
}
inline void reset_peak_memory(Device device) {
  if (device.is_cuda()) detail::gpu::table<detail::gpu::Runtime>().reset_peak(device);
  if (device.is_cpu()) reset_peak_memory();
}
inline void empty_cache(Device device) {
  if (device.is_cuda()) detail::gpu::table<detail::gpu::Runtime>().empty_cache(device);
  if (device.is_cpu()) empty_cache();
}
/// On a GPU, half of its memory unless set.
inline void set_cache_limit(std::size_t bytes, Device device) {
  if (device.is_cuda()) detail::gpu::table<detail::gpu::Runtime>().set_cache_limit(device, bytes);
  if (device.is_cpu()) set_cache_limit(bytes);
}

}  // namespace weft
