#pragma once

#include <cstddef>

#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

/// Transfers and waiting.
struct Runtime {
  virtual int device_count() = 0;
  /// Waits for the device's work, and throws the first fault that a kernel reported.
  virtual void synchronize(Device device) = 0;
  /// Consecutive bytes, from or to a GPU. Once it returns, host memory may be read or reused.
  virtual void transfer(void* to, Device to_device, const void* from, Device from_device, std::size_t bytes) = 0;

 protected:
  ~Runtime() = default;
};

}  // namespace weft::detail::gpu
