#pragma once

#include <cstdlib>
#include <cstring>
#include <utility>

#include "platform.cuh"
#include "weft/gpu/runtime.hpp"

namespace weft::detail::gpu {

struct HostMemory final : Memory {
  void* allocate(Device /*device*/, std::size_t bytes) override {
    void* block = nullptr;
    if (posix_memalign(&block, 256, bytes) != 0) fail("allocate", {"out of memory: could not get ", bytes, " bytes."});
    return scrambled(std::memset(block, 0xFF, bytes));  // NaNs show what was never written
  }
  void deallocate(Device /*device*/, void* block, std::size_t /*bytes*/) noexcept override {
    std::free(scrambled(block));
  }
};

struct HostRuntime final : Runtime {
  int device_count() override { return 2; }

  void synchronize(Device device) override {
    if (const Fault fault = std::exchange(*fault_slot(device), {}); fault.kind != 0)
      FaultKinds::instance().raise(fault);
  }

  void transfer(void* to, Device to_device, const void* from, Device from_device, std::size_t bytes) override {
    if (to_device.is_cpu()) synchronize(from_device);
    std::memcpy(to_device.is_cuda() ? scrambled(to) : to, from_device.is_cuda() ? scrambled(from) : from, bytes);
  }
};

inline const Install<Memory, HostMemory> install_memory;
inline const Install<Runtime, HostRuntime> install_runtime;

}  // namespace weft::detail::gpu
