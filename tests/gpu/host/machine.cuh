#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

// Two pretend GPUs, as unhelpful as real ones may be. The host cannot read their memory, and what is queued on a stream
// does not happen until something has to wait for it.
namespace weft::detail::gpu::pretend {

inline constexpr int gpu_count = 2, runtime_version = 13000, first_tag = 54;

/// For a misuse that a real GPU would punish with a crash or a wrong value.
inline void require(bool sound, const char* misuse) {
  if (sound) return;
  std::fprintf(stderr, "pretend GPU: %s\n", misuse);
  std::abort();
}

/// A device address is the real one with a high bit set for its GPU, so the host crashes on it. -1 for a host address.
inline int gpu_of(const void* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) >> first_tag) - 1;
}

inline void* with_tag(const void* address, int gpu) {
  const std::uintptr_t real = reinterpret_cast<std::uintptr_t>(address) & ((std::uintptr_t{1} << first_tag) - 1);
  const std::uintptr_t tag = static_cast<std::uintptr_t>(gpu + 1) << first_tag;
  return reinterpret_cast<void*>(real | tag);  // NOLINT(performance-no-int-to-ptr)
}
inline void* real_address(const void* address) { return with_tag(address, -1); }

struct Stream {
  int gpu = 0;
  std::deque<std::function<void()>> queued;
  /// How many steps have been taken off the queue.
  std::size_t taken = 0;

  std::size_t end() const { return taken + queued.size(); }
  void run_until(std::size_t position) {
    for (; taken < position; ++taken, queued.pop_front()) queued.front()();
  }
};

struct Machine {
  /// Guards all of this, and the streams.
  std::recursive_mutex mutex;
  std::deque<Stream> streams;
  std::map<void*, std::size_t> blocks;
  std::size_t used[gpu_count] = {};

  // For tests to change.
  std::size_t capacity = std::size_t{8} << 30;
  int visible_gpus = gpu_count, driver_version = runtime_version;
};

inline Machine& machine() {
  static auto* const only = new Machine;
  return *only;
}

/// Kernels run at once, on the thread that launches them, so what was queued before them comes first.
inline void catch_up(int gpu) {
  const std::lock_guard lock(machine().mutex);
  for (Stream& stream : machine().streams) {
    if (stream.gpu == gpu) stream.run_until(stream.end());
  }
}

}  // namespace weft::detail::gpu::pretend
