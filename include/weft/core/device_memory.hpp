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

struct Memory {
  /// Both are ordered with the device's other work, and neither waits for it.
  virtual void* allocate(Device device, std::size_t bytes) = 0;
  virtual void deallocate(Device device, void* block, std::size_t bytes) noexcept = 0;

  /// Page-locked host memory. Once freed, it is not reused until the copies that use it are done.
  virtual void* allocate_pinned(std::size_t bytes) = 0;
  virtual void deallocate_pinned(void* block) noexcept = 0;
  /// Both take any address within a block.
  virtual bool is_pinned(const void* address) = 0;
  virtual void wait_for_copies(const void* address) = 0;

 protected:
  ~Memory() = default;
};

}  // namespace weft::detail::gpu
