#pragma once

#include <cstring>
#include <memory>
#include <type_traits>

#include "fibers.cuh"
#include "kernels/common.cuh"
#include "runtime/streams.cuh"
#include "weft/core/function_ref.hpp"

namespace weft::detail::gpu {

/// cuda/device/block.cuh on as many fibers as it has threads. They run the blocks of a launch one after another.
class Block {
 public:
  static constexpr int size = 256;

  /// What the threads share.
  struct Team {
    Fibers<size> fibers;
    void* offered[size] = {};
    Index arrived = 0;
  };

  Block(Team& team, Index index, int thread) : team_(&team), index_(index), thread_(thread) {}

  Index index() const { return index_; }
  int thread() const { return thread_; }

  void barrier() const { team_->fibers.barrier(); }

  /// By a tree, as CUB does. The last thread to arrive works it out for all.
  template <class T, class Combine>
  T reduce(T value, Combine combine) const {
    const auto of = [&](int thread) -> T& { return *static_cast<T*>(team_->offered[thread]); };
    team_->offered[thread_] = &value;
    if (++team_->arrived % size == 0) {
      for (int step = 1; step < size; step *= 2) {
        for (int at = 0; at + step < size; at += 2 * step) of(at) = combine(of(at), of(at + step));
      }
      for (int at = 1; at < size; ++at) of(at) = of(0);
    }
    barrier();
    return value;
  }

  template <class T>
  T sum(T value) const {
    return reduce(value, [](const T& a, const T& b) { return a + b; });
  }

 private:
  Team* team_;
  Index index_;
  int thread_;
};

/// Runs `body` on each thread of each block. `shared` is filled with NaNs before each block, as a GPU's is not cleared.
inline void run_blocks(Index blocks, void* shared, std::size_t shared_bytes, FunctionRef<void(const Block&)> body) {
  check_block_count(blocks);
  static thread_local Block::Team team;
  for (Index index = 0; index < blocks; ++index) {
    if (shared != nullptr) std::memset(shared, 0xFF, shared_bytes);
    team.fibers.run([&](int thread) { body(Block(team, index, thread)); });
  }
}

template <class Kernel>
void launch(Device device, Index blocks, const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= 4096, "A kernel is passed by value.");
  pretend::catch_up(stream(device)->gpu);
  if constexpr (HasShared<Kernel>) {
    using Shared = typename Kernel::Shared;
    static_assert(std::is_trivial_v<Shared> && sizeof(Shared) <= 48 * 1024, "Shared memory is 48 KiB, uninitialised.");
    const auto shared = std::make_unique<Shared>();
    run_blocks(blocks, shared.get(), sizeof(Shared), [&](const Block& block) { kernel(block, *shared); });
  } else {
    run_blocks(blocks, nullptr, 0, [&](const Block& block) { kernel(block); });
  }
}

}  // namespace weft::detail::gpu
