#pragma once

#include <cstddef>

#include "weft/core/device.hpp"

namespace weft::detail::gpu {

/// What the CUDA unit has supplied for one family of functions. It is set before main, and never destroyed.
template <class Family>
inline constinit Family* installed = nullptr;

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_without_unit() {
  fail("Device::cuda", {"this program was built without CUDA.\n"
                        "Configure weft with -DWEFT_CUDA=ON, and link the target weft::cuda."});
}

/// One family of the table that cuda/ fills in. The families are in gpu/.
template <class Family>
Family& table() {
  if (installed<Family> == nullptr) fail_without_unit();
  return *installed<Family>;
}

/// Both calls are ordered with the device's other work, and neither waits for it.
struct Memory {
  virtual void* allocate(Device device, std::size_t bytes) = 0;
  virtual void deallocate(Device device, void* block, std::size_t bytes) noexcept = 0;

 protected:
  ~Memory() = default;
};

}  // namespace weft::detail::gpu
