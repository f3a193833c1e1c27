#pragma once

#include <atomic>
#include <string_view>

#include "driver.cuh"
#include "weft/core/error.hpp"

namespace weft::detail::gpu {

inline void check(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  fail("cuda", {call, " failed: ", cudaGetErrorString(status), ".",
                status == cudaErrorNoKernelImageForDevice ? "\nAdd this GPU to CMAKE_CUDA_ARCHITECTURES." : ""});
}

inline std::atomic<cudaError_t> deferred_status{cudaSuccess};

/// check() for a call that gives something back, where nothing may throw: the next synchronisation does.
inline void check_later(cudaError_t status) noexcept {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  deferred_status = status;
}

inline void check_deferred() { check(deferred_status.exchange(cudaSuccess), "an earlier release of a resource"); }

}  // namespace weft::detail::gpu
