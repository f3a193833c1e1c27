#pragma once

#include <barrier>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/streams.cuh"
#include "weft/core/function_ref.hpp"

namespace weft::detail::gpu {

/// cuda/device/block.cuh on a few host threads, which run the blocks of a launch one after another.
class Block {
 public:
  static constexpr int size = 4;

  /// What the threads of a launch share.
  struct Team {
    std::barrier<> meeting{size};
    const void* offered[size] = {};
  };

  Block(Team& team, Index index, int thread) : team_(&team), index_(index), thread_(thread) {}

  Index index() const { return index_; }
  int thread() const { return thread_; }

  void barrier() const { team_->meeting.arrive_and_wait(); }

  template <class T, class Combine>
  T reduce(T value, Combine combine) const {
    team_->offered[thread_] = &value;
    barrier();
    T total = *static_cast<const T*>(team_->offered[0]);
    for (int other = 1; other < size; ++other) total = combine(total, *static_cast<const T*>(team_->offered[other]));
    barrier();
    return total;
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
  if (blocks == 0) return;
  check_block_count(blocks);
  Block::Team team;
  const auto run = [&](int thread) {
    for (Index index = 0; index < blocks; ++index) {
      const Block block(team, index, thread);
      if (thread == 0 && shared != nullptr) std::memset(shared, 0xFF, shared_bytes);
      if (shared != nullptr) block.barrier();
      body(block);
      if (shared != nullptr) block.barrier();
    }
  };
  std::vector<std::jthread> others;
  for (int thread = 1; thread < Block::size; ++thread) others.emplace_back(run, thread);
  run(0);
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
