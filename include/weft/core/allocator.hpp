#pragma once

#include <pthread.h>
#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "weft/core/error.hpp"
#include "weft/core/memory_stats.hpp"
#include "weft/core/sanitizer.hpp"

namespace weft {
namespace detail {

/// Set at start-up if this CPU is too old for the program: see cpu/features.hpp.
inline void (*cpu_refusal)(int) = nullptr;

/// Keeps freed blocks by size class, because a fresh block costs a page fault for every 4 KiB that is touched.
class Allocator {
 public:
  static constexpr std::size_t alignment = 64;
  /// A cached block would hide a use after free from the sanitizer.
  static constexpr std::size_t default_cache_limit = address_sanitized ? 0 : std::size_t{1} << 30;

  /// Never destroyed, so that global tensors can outlive main.
  [[gnu::noinline]] static Allocator& instance() {
    static auto* const allocator = new Allocator;
    return *allocator;
  }

  [[gnu::noinline]] void* allocate(std::size_t bytes) {
    if (bytes > largest_block) fail_allocation(bytes);
    const SizeClass size = classify(bytes);
    {
      const std::lock_guard lock(mutex_);
      if (free_[size.index] != nullptr) {
        count_live(bytes);
        return guard_end(pop(size.index), bytes, true);
      }
    }
    void* block = from_system(size.bytes);
    if (block == nullptr) {
      empty_cache();
      block = from_system(size.bytes);
    }
    if (block == nullptr) fail_allocation(bytes);
    const std::lock_guard lock(mutex_);
    ++stats_.system_allocations;
    count_live(bytes);
    return guard_end(block, bytes, true);
  }

  [[gnu::noinline]] void deallocate(void* block, std::size_t bytes) noexcept {
    const SizeClass size = classify(bytes);
    guard_end(block, bytes, false);
    const std::lock_guard lock(mutex_);
    stats_.live_bytes -= bytes;
    if (size.bytes > cache_limit_) return std::free(block);
    shrink_to(cache_limit_ - size.bytes);
    free_[size.index] = new (block) FreeBlock{free_[size.index], size.bytes};
    stats_.cached_bytes += size.bytes;
  }

  [[gnu::cold]] void empty_cache() {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
  }

  void set_cache_limit(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    shrink_to(cache_limit_ = bytes);
  }

  MemoryStats stats() {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

  void reset_peak() {
    const std::lock_guard lock(mutex_);
    stats_.peak_bytes = stats_.live_bytes;
  }

 private:
  static constexpr int largest_exponent = 62;
  static constexpr std::size_t largest_block = std::size_t{1} << largest_exponent;
  static constexpr int class_count = 4 * (largest_exponent + 1);

  struct FreeBlock {
    FreeBlock* next;
    std::size_t bytes;
  };
  struct SizeClass {
    int index;
    std::size_t bytes;
  };

  Allocator() {
    if (cpu_refusal != nullptr) cpu_refusal(0);
    // A child must not inherit the lock from a thread that it does not have.
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  /// Multiples of 64 up to 256 bytes, then four classes to each doubling: 320, 384, 448, 512, 640...
  static SizeClass classify(std::size_t bytes) {
    const std::size_t last = bytes == 0 ? 0 : bytes - 1;
    const int shift = last < 256 ? 6 : 61 - __builtin_clzll(last);
    const std::size_t steps = last >> shift;
    return {4 * (shift - 6) + static_cast<int>(steps), (steps + 1) << shift};
  }

  /// Lets the sanitizer see an overrun into the room that rounding up has left.
  static void* guard_end(void* block, std::size_t bytes, bool guarded) {
    if (address_sanitized) {
      const std::size_t room = classify(bytes).bytes - bytes;
      set_out_of_bounds(static_cast<char*>(block) + bytes, room < 1024 ? room : 1024, guarded);
    }
    return block;
  }

  static void* from_system(std::size_t bytes) {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    void* block = nullptr;
    if (posix_memalign(&block, bytes < huge_page ? alignment : huge_page, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
    if (bytes >= huge_page) madvise(block, bytes, MADV_HUGEPAGE);
#endif
    return block;
  }

  [[noreturn, gnu::cold]] static void fail_allocation(std::size_t bytes) {
    fail("allocate", {"out of memory: could not get ", bytes, " bytes."});
  }

  void count_live(std::size_t bytes) {
    stats_.live_bytes += bytes;
    if (stats_.live_bytes > stats_.peak_bytes) stats_.peak_bytes = stats_.live_bytes;
  }

  void* pop(int index) {
    stats_.cached_bytes -= free_[index]->bytes;
    return std::exchange(free_[index], free_[index]->next);
  }

  // Takes from each class in turn, so that sizes which are no longer asked for do not stay for ever.
  void shrink_to(std::size_t bytes) {
    for (; stats_.cached_bytes > bytes; next_victim_ = (next_victim_ + 1) % class_count) {
      if (free_[next_victim_] != nullptr) std::free(pop(next_victim_));
    }
  }

  std::mutex mutex_;
  FreeBlock* free_[class_count] = {};
  MemoryStats stats_{};
  std::size_t cache_limit_ = default_cache_limit;
  int next_victim_ = 0;
};

/// Uninitialised, 64-byte aligned workspace for a kernel.
template <class T>
class Scratch {
 public:
  explicit Scratch(std::int64_t count)
      : bytes_(static_cast<std::size_t>(count) * sizeof(T)),
        data_(static_cast<T*>(Allocator::instance().allocate(bytes_))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { Allocator::instance().deallocate(data_, bytes_); }

  T* data() const { return data_; }
  T& operator[](std::int64_t index) const { return data_[index]; }

 private:
  std::size_t bytes_;
  T* data_;
};

}  // namespace detail

/// Those of the CPU.
inline MemoryStats memory_stats() { return detail::Allocator::instance().stats(); }
inline void reset_peak_memory() { detail::Allocator::instance().reset_peak(); }
/// Hands all cached blocks back to the system.
inline void empty_cache() { detail::Allocator::instance().empty_cache(); }
/// The most freed memory that is kept for reuse: 1 GiB unless set.
inline void set_cache_limit(std::size_t bytes) { detail::Allocator::instance().set_cache_limit(bytes); }

}  // namespace weft
