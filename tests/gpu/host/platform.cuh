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

template <class T>
T* pointer(void* address) {
  if (address == nullptr) return nullptr;
  pretend::require(pretend::gpu_of(address) >= 0, "a kernel was given host memory");
  pretend::catch_up(pretend::gpu_of(address));
  return static_cast<T*>(pretend::real_address(address));
}

template <class Algorithm>
void with_thrust(Device device, const Algorithm& algorithm) {
  pretend::catch_up(stream(device)->gpu);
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

}  // namespace weft::detail::gpu

#include "kernels/support.cuh"
