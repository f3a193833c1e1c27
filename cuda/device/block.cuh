#pragma once

#include <cub/block/block_reduce.cuh>

#include "runtime/streams.cuh"

namespace weft::detail::gpu {

/// The threads that run a kernel together. Every one of them must reach each barrier, sum and reduce.
struct Block {
  static constexpr int size = 256;

  /// Which block of the launch, and which thread of the block.
  __device__ Index index() const { return blockIdx.x; }
  __device__ int thread() const { return static_cast<int>(threadIdx.x); }

  __device__ void barrier() const { __syncthreads(); }

  /// All threads' values combined in a fixed order, for every thread. It is a barrier too.
  template <class T, class Combine>
  __device__ T reduce(T value, Combine combine) const {
    using Reduce = cub::BlockReduce<T, size>;
    __shared__ typename Reduce::TempStorage storage;
    __shared__ cub::Uninitialized<T> total;
    const T result = Reduce(storage).Reduce(value, combine);
    if (thread() == 0) total.Alias() = result;
    barrier();
    value = total.Alias();
    barrier();
    return value;
  }

  template <class T>
  __device__ T sum(T value) const {
    return reduce(value, cuda::std::plus<>{});
  }
};

template <class Kernel>
__global__ void __launch_bounds__(Block::size) run_block(const __grid_constant__ Kernel kernel) {
  if constexpr (HasShared<Kernel>) {
    __shared__ typename Kernel::Shared shared;
    kernel(Block{}, shared);
  } else {
    kernel(Block{});
  }
}

/// Runs `kernel(block)` on each thread of `blocks` blocks, or `kernel(block, shared)` if it has a trivial struct
/// Shared.
template <class Kernel>
void launch(Device device, Index blocks, const Kernel& kernel) {
  if (blocks == 0) return;
  check_block_count(blocks);
  run_block<<<static_cast<unsigned>(blocks), Block::size, 0, stream(device)>>>(kernel);
  check(cudaGetLastError(), "a kernel's launch");
}

}  // namespace weft::detail::gpu
