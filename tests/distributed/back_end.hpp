#pragma once

#include <cstdio>
#include <functional>
#include <string>
#include <weft/weft.hpp>

#include "support/checks.hpp"

// The tests tagged [group] are compiled once, and run on whichever back end their program was linked with.
namespace weft::test {

inline bool over_mpi() { return detail::connect_over_mpi != nullptr; }
inline bool on_gpus() { return detail::gpu::installed<detail::gpu::Collectives> != nullptr; }
/// Real ranks need a GPU each.
inline bool gpus_can_be_shared = false;

/// Catch2's assertions are for one thread only.
inline void expect(bool holds, const std::string& note = {}, int line = __builtin_LINE(),
                   const char* file = __builtin_FILE()) {
  if (!holds) throw std::logic_error(detail::concat({file, ":", line, ": the expectation failed. ", note}));
}

/// Expects an Error whose message has all of `words`.
inline void expect_error(std::initializer_list<std::string_view> words, const std::function<void()>& action,
                         int line = __builtin_LINE(), const char* file = __builtin_FILE()) {
  const std::string message = error_of(action);
  for (const std::string_view word : words) expect(message.find(word) != std::string::npos, message, line, file);
}

/// Runs `body` as each rank of a new world, and throws what it throws. Under mpirun, the first processes are the ranks.
inline void on_ranks(int ranks, const std::function<void(dist::Group&)>& body) {
  const dist::GroupOptions options{.timeout = 60};
  if (on_gpus()) {
    if (ranks > cuda_device_count() && !gpus_can_be_shared) {
      std::printf("Skipped a case that needs %d GPUs.\n", ranks);
      return;
    }
    const auto on_own_gpu = [&](dist::Group& world) {
      const OnDevice place(Device::cuda(world.rank() % cuda_device_count()));
      body(world);
    };
    return dist::spawn(ranks, on_own_gpu, options);
  }
  if (!over_mpi()) return dist::spawn(ranks, body, options);
  dist::Group world = dist::init(options);
  expect(world.size() >= ranks, "mpirun started too few processes");
  const bool takes_part = world.rank() < ranks;
  if (world.size() > ranks) world = world.split(takes_part ? 0 : 1, 0);
  if (takes_part) body(world);
}

/// Plays a rank that is lost once all have agreed on an all-reduce of `x`, which is the group's call `sequence`.
inline void agree_and_do_nothing(const dist::Group& group, const TensorBase& x, Index sequence = 1) {
  detail::Header call;
  call.sequence = sequence;
  call.kind = detail::Collective::all_reduce;
  call.dtype = x.dtype();
  call.shape = x.shape();
  call.on_gpu = x.device().is_cuda();
  detail::Meeting(detail::GroupAccess::line(group), call).agree();
}

}  // namespace weft::test
