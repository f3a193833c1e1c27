#pragma once

// What kernels are written on. tests/gpu/host/platform.cuh has the same interface on the host.

#include <thrust/execution_policy.h>
#include <thrust/system_error.h>

#define WEFT_DEVICE __device__
#define WEFT_HOST_DEVICE __host__ __device__

#include "block.cuh"

namespace weft::detail::gpu {

/// An address from the table, as kernels take it.
template <class T>
T* pointer(void* address) {
  return static_cast<T*>(address);
}

/// Thrust's temporary memory comes from the stream-ordered allocator.
struct ThrustAllocator {
  using value_type = char;

  Device device;

  char* allocate(std::ptrdiff_t bytes) const {
    return static_cast<char*>(table<Memory>().allocate(device, static_cast<std::size_t>(bytes)));
  }
  void deallocate(char* block, std::size_t bytes) const { table<Memory>().deallocate(device, block, bytes); }
};

/// Calls `algorithm(policy)`, where it passes `policy` to Thrust. The work is queued, and not waited for.
template <class Algorithm>
void with_thrust(Device device, const Algorithm& algorithm) {
  try {
    algorithm(thrust::cuda::par_nosync(ThrustAllocator{device}).on(stream(device)));
  } catch (const thrust::system_error& error) {
    cudaGetLastError();
    fail("cuda", {"Thrust failed: ", error.what(), "."});
  }
}

/// For float, double, int and unsigned long long.
template <class T>
__device__ T atomic_add(T* address, T value) {
  return atomicAdd(address, value);
}

/// Gives what was there. For unsigned short, int, unsigned and unsigned long long.
template <class T>
__device__ T atomic_compare_exchange(T* address, T expected, T desired) {
  return atomicCAS(address, expected, desired);
}

}  // namespace weft::detail::gpu

#include "kernels/support.cuh"
