#pragma once

#include "kernels/faults.cuh"
#include "status.cuh"

namespace weft::detail::gpu {

/// Makes `device` the thread's current one, and gives the stream for its work.
inline cudaStream_t stream(Device device) {
  check(cudaSetDevice(device.index()), "cudaSetDevice");
  return cudaStreamLegacy;
}

/// Where the kernels of `device` note a fault.
inline Fault* fault_slot(Device device) {
  static Fault* const slots = [] {
    Fault* memory = nullptr;
    check(cudaHostAlloc(&memory, sizeof(Fault) * (Device::max_index + 1), cudaHostAllocPortable | cudaHostAllocMapped),
          "cudaHostAlloc");
    for (int index = 0; index <= Device::max_index; ++index) memory[index] = {};
    return memory;
  }();
  return slots + device.index();
}

}  // namespace weft::detail::gpu
