#pragma once

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <utility>

#include "weft/core/error.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/core/shape.hpp"

namespace weft {
namespace detail {

using RangeTask = FunctionRef<void(Index begin, Index end)>;

/// Among how many threads, such as the ranks of dist::spawn, this one has only its share of the pool's size.
inline constinit thread_local int pool_sharers = 1;

/// The one pool. Each thread starts on its own share of a range, so that consecutive ops find their data in the same
/// core's cache, and then helps with the others' shares. The caller never waits for a worker that has not joined in.
class ThreadPool {
 public:
  static constexpr int max_threads = 256;

  /// Never destroyed, so that ops still work while the program exits.
  [[gnu::noinline]] static ThreadPool& instance() {
    static auto* const pool = new ThreadPool;
    return *pool;
  }

  int threads() const { return threads_.load(std::memory_order_relaxed); }
  void set_threads(int count) { threads_.store(count, std::memory_order_relaxed); }

  [[gnu::noinline]] void run(Index count, Index grain, RangeTask task) {
    const int team = static_cast<int>(smaller(threads() / pool_sharers, count / grain));
    if (team < 2 || busy_.exchange(true, std::memory_order_acquire)) return task(0, count);
    if (workers_ < team - 1) start_workers(team - 1);
    task_ = &task;
    chunk_ = larger(grain, count / (Index{team} * chunks_per_share));
    for (int share = 0; share < team; ++share) {
      shares_[share].next.store(count * share / team, std::memory_order_relaxed);
      shares_[share].end = count * (share + 1) / team;
    }
    open_job(team);
    work(0, team);
    close_job();
    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
  }

 private:
  static constexpr int chunks_per_share = 8;
  // A few hundred microseconds: longer than the gap between two ops, and short enough that an idle pool sleeps.
  static constexpr int spins_before_sleep = 1 << 13;
  static constexpr int spins_between_yields = 1 << 8;

  // `job_` packs, from the top: a serial number, the team's size (0 once the job is closed), and the workers inside.
  static constexpr std::uint64_t field = 0xFFFF;
  static constexpr int team_shift = 16, serial_shift = 32;

  struct alignas(64) Share {
    std::atomic<Index> next;
    Index end;
  };

  [[gnu::cold]] ThreadPool() : threads_(default_threads()) {
    // A forked child has no workers, and may have been cut off in the middle of a job.
    pthread_atfork(nullptr, nullptr, [] { instance().busy_.store(true); });
  }

  static int default_threads() {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
    if (const char* wanted = std::getenv("WEFT_NUM_THREADS")) {
      char* end = nullptr;
      const long parsed = std::strtol(wanted, &end, 10);
      if (*end == '\0' && parsed > 0) count = parsed;
    }
    return static_cast<int>(smaller(larger(count, 1), max_threads));
  }

  // Yielding now and then lets a thread with real work run when there are more threads than cores.
  static void relax(int spins) {
    if (spins % spins_between_yields == 0) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  // If the system refuses a thread, the others take its share. Signals are left to the program's own threads.
  [[gnu::cold]] void start_workers(int wanted) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    const auto main = [](void* pool) -> void* { static_cast<ThreadPool*>(pool)->serve(); };
    for (pthread_t thread{}; workers_ < wanted && pthread_create(&thread, nullptr, main, this) == 0; ++workers_) {
      pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  void open_job(int team) {
    const std::uint64_t serial = (job_.load(std::memory_order_relaxed) >> serial_shift) + 1;
    job_.store(serial << serial_shift | static_cast<std::uint64_t>(team) << team_shift);
    if (sleepers_.load() == 0) return;
    pthread_mutex_lock(&sleep_mutex_);
    pthread_cond_broadcast(&wake_);
    pthread_mutex_unlock(&sleep_mutex_);
  }

  void close_job() {
    job_.fetch_and(~(field << team_shift));
    for (int spins = 1; (job_.load(std::memory_order_acquire) & field) != 0; ++spins) relax(spins);
  }

  [[noreturn]] void serve() {
    const int me = next_worker_.fetch_add(1) + 1;
    std::uint64_t served = 0;
    for (int spins = 1;; ++spins) {
      std::uint64_t job = job_.load();
      const int team = static_cast<int>(job >> team_shift & field);
      if (job >> serial_shift != served && me < team) {
        if (!job_.compare_exchange_weak(job, job + 1)) continue;
        work(me, team);
        job_.fetch_sub(1, std::memory_order_release);
        served = job >> serial_shift;
        spins = 0;
      } else if (spins < spins_before_sleep) {
        relax(spins);
      } else {
        sleep_through(job >> serial_shift);
        if (me < threads()) spins = 0;
      }
    }
  }

  void sleep_through(std::uint64_t serial) {
    pthread_mutex_lock(&sleep_mutex_);
    sleepers_.fetch_add(1);
    while (job_.load() >> serial_shift == serial) pthread_cond_wait(&wake_, &sleep_mutex_);
    sleepers_.fetch_sub(1);
    pthread_mutex_unlock(&sleep_mutex_);
  }

  [[gnu::noinline]] void work(int me, int team) noexcept {
    try {
      for (int step = 0; step < team; ++step) {
        Share& share = shares_[(me + step) % team];
        while (!failed_.load(std::memory_order_relaxed)) {
          const Index begin = share.next.fetch_add(chunk_, std::memory_order_relaxed);
          if (begin >= share.end) break;
          (*task_)(begin, smaller(begin + chunk_, share.end));
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  Share shares_[max_threads] = {};
  alignas(64) std::atomic<std::uint64_t> job_{0};
  const RangeTask* task_ = nullptr;
  Index chunk_ = 1;
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  alignas(64) std::atomic<bool> busy_{false};
  std::atomic<int> threads_;
  int workers_ = 0;
  std::atomic<int> next_worker_{0};
  std::atomic<int> sleepers_{0};
  pthread_mutex_t sleep_mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t wake_ = PTHREAD_COND_INITIALIZER;
};

/// About how many elements of simple work make a second thread worth its cost.
inline constexpr Index parallel_grain = Index{1} << 14;

/// The grain for items that each hold about `elements` elements of simple work.
constexpr Index grain_for(Index elements) { return ceil_div(parallel_grain, larger(elements, 1)); }

}  // namespace detail

/// Calls `task(begin, end)` on ranges that cover [0, count) once, using a thread for every `grain` items at most. Where
/// the ranges are cut depends on the thread count, so results must not. An exception reaches the caller.
inline void parallel_for(Index count, Index grain, detail::RangeTask task) {
  if (count > 0) detail::ThreadPool::instance().run(count, detail::larger(grain, 1), task);
}

/// How many threads an op may use: the cores that the process may run on, or WEFT_NUM_THREADS, unless set.
inline int get_num_threads() { return detail::ThreadPool::instance().threads(); }

inline void set_num_threads(int count) {
  constexpr int most = detail::ThreadPool::max_threads;
  if (count < 1 || count > most) detail::fail("set_num_threads", {"'count' is ", count, ", expected 1 to ", most, "."});
  detail::ThreadPool::instance().set_threads(count);
}

}  // namespace weft
