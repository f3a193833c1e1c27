#pragma once

// What cuda/collectives/ is written on. tests/gpu/host/nccl.cuh has the same calls without a GPU.

#include <nccl.h>

#include <algorithm>

#include "platform.cuh"

namespace weft::detail::gpu {

/// A stream of the current device that waits for no other, and goes first, as other GPUs wait for it.
inline cudaStream_t open_side_stream() {
  int least = 0, greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "cudaDeviceGetStreamPriorityRange");
  cudaStream_t side = nullptr;
  check(cudaStreamCreateWithPriority(&side, cudaStreamNonBlocking, greatest), "cudaStreamCreateWithPriority");
  return side;
}

inline void close_side_stream(cudaStream_t side) noexcept { check_later(cudaStreamDestroy(side)); }

template <class F>
__global__ void run_on_side(Index count, const __grid_constant__ F f) {
  const Index step = Index{gridDim.x} * blockDim.x;
  for (Index index = Index{blockIdx.x} * blockDim.x + threadIdx.x; index < count; index += step) f(index);
}

/// for_each_index on a side stream of the current device.
template <class F>
void for_each_on(cudaStream_t side, Index count, const F& f) {
  if (count == 0) return;
  const auto blocks = static_cast<unsigned>(std::min(blocks_for(count, Block::size), Index{1} << 16));
  run_on_side<<<blocks, Block::size, 0, side>>>(count, f);
  check(cudaGetLastError(), "a kernel's launch");
}

}  // namespace weft::detail::gpu
