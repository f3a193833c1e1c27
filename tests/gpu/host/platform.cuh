#pragma once

// cuda/device/platform.cuh on the host, so that the real kernels run without a GPU.

#define THRUST_DEVICE_SYSTEM THRUST_DEVICE_SYSTEM_CPP
#include <thrust/execution_policy.h>

#include <atomic>
#include <cstdint>

#define WEFT_DEVICE
#define WEFT_HOST_DEVICE

#include "block.cuh"

namespace weft::detail::gpu {

/// Turns a real address into one that crashes the host, as a GPU's would, and back.
inline void* scrambled(const void* address) {
  constexpr std::uintptr_t flag = std::uintptr_t{1} << 54;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address == nullptr ? nullptr : reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) ^ flag);
}

template <class T>
T* pointer(void* address) {
  return static_cast<T*>(scrambled(address));
}

template <class Algorithm>
void with_thrust(Device /*device*/, const Algorithm& algorithm) {
  algorithm(thrust::device);
}

template <class T>
T atomic_add(T* address, T value) {
  return std::atomic_ref(*address).fetch_add(value);
}

template <class T>
T atomic_compare_exchange(T* address, T expected, T desired) {
  std::atomic_ref(*address).compare_exchange_strong(expected, desired);
  return expected;
}

inline Fault* fault_slot(Device device) {
  static Fault slots[Device::max_index + 1];
  return slots + device.index();
}

}  // namespace weft::detail::gpu

#include "kernels/support.cuh"
