#pragma once

#include <ucontext.h>

#include <cstddef>
#include <memory>

#include "driver.cuh"
#include "weft/core/function_ref.hpp"

namespace weft::detail::gpu {

/// Stacks that take turns on one host thread. Each runs from barrier to barrier alone, and the order is reversed for
/// each job, so a missing barrier gives a wrong value rather than a rare one.
template <int count>
class Fibers {
 public:
  Fibers() {
    for (current_ = 0; current_ < count; ++current_) {
      ucontext_t start;
      pretend::require(getcontext(&start) == 0, "getcontext failed");
      start.uc_stack = {};
      start.uc_stack.ss_sp = stacks_.get() + current_ * stack_bytes;
      start.uc_stack.ss_size = stack_bytes;
      start.uc_link = nullptr;
      makecontext(&start, serve, 0);
      starting = this;
      enter(start);
    }
  }

  /// Returns once `job(fiber)` has ended on all.
  void run(FunctionRef<void(int)> job) {
    job_ = &job;
    backwards_ = !backwards_;
    for (finished_ = 0; finished_ == 0;) {
      for (int turn = 0; turn < count; ++turn) {
        current_ = backwards_ ? count - 1 - turn : turn;
        pass(scheduler_, paused_[current_]);
      }
    }
    pretend::require(finished_ == count, "only some of a block's threads reached a barrier");
  }

  /// From a job: lets all the others get as far.
  void barrier() { pass(paused_[current_], scheduler_); }

 private:
  /// Not a multiple of a page, or the tops of all the stacks would compete for one set of the cache.
  static constexpr std::size_t stack_bytes = (std::size_t{64} << 10) + 320;
  static inline thread_local Fibers* starting = nullptr;

  // swapcontext makes a system call, as longjmp does under a sanitizer. The compiler's own jumps do not.
  using Point = void* [5];

  // ThreadSanitizer would count each call as one more frame, as it never returns.
  [[noreturn, gnu::noinline, gnu::no_sanitize_address, gnu::no_sanitize_thread]] static void jump(Point& to) {
    __builtin_longjmp(to, 1);
  }

  [[gnu::noinline, gnu::no_sanitize_address]] static void pass(Point& from, Point& to) {
    if (__builtin_setjmp(from) == 0) jump(to);
  }

  [[gnu::noinline, gnu::no_sanitize_address]] void enter(const ucontext_t& start) {
    if (__builtin_setjmp(scheduler_) != 0) return;
    setcontext(&start);
    // This also keeps clang from a tail call, which would give up the frame that the fiber jumps back to.
    pretend::require(false, "setcontext failed");
  }

  [[gnu::no_sanitize_address]] static void serve() {
    for (Fibers& self = *starting;; ++self.finished_) {
      self.barrier();
      (*self.job_)(self.current_);
    }
  }

  std::unique_ptr<std::byte[]> stacks_ = std::make_unique_for_overwrite<std::byte[]>(count * stack_bytes);
  Point scheduler_ = {}, paused_[count] = {};
  const FunctionRef<void(int)>* job_ = nullptr;
  int current_ = 0, finished_ = 0;
  bool backwards_ = false;
};

}  // namespace weft::detail::gpu
