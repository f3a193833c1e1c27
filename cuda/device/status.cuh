#pragma once

#include <cuda_runtime.h>

#include <string_view>

#include "weft/core/error.hpp"

namespace weft::detail::gpu {

inline void check(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  fail("cuda", {call, " failed: ", cudaGetErrorString(status), "."});
}

}  // namespace weft::detail::gpu
