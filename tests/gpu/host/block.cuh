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

/// The threads that help one launching thread. They are kept, as starting one under a sanitizer outlasts most kernels.
class Crew {
 public:
  Crew() {
    for (int thread = 1; thread < Block::size; ++thread) {
      helpers_.emplace_back([this, thread] {
        while (take_part(thread)) {
        }
      });
    }
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    job_ = nullptr;
    take_part(0);
  }

  /// Returns once every thread, the caller as the first, has finished `job(thread)`.
  void run(FunctionRef<void(int)> job) {
    job_ = &job;
    take_part(0);
  }

 private:
  bool take_part(int thread) {
    gate_.arrive_and_wait();
    if (job_ == nullptr) return false;
    (*job_)(thread);
    gate_.arrive_and_wait();
    return true;
  }

  std::barrier<> gate_{Block::size};
  const FunctionRef<void(int)>* job_ = nullptr;
  std::vector<std::jthread> helpers_;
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
  static thread_local Crew crew;
  crew.run(run);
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
