#pragma once

#include <pthread.h>

#include <csignal>
#include <exception>
#include <mutex>
#include <utility>

#include "weft/core/array.hpp"
#include "weft/core/ref.hpp"

namespace weft::detail {

/// Something for a worker to do. What it throws is kept for whoever waits for it.
class Errand : public Counted {
 public:
  virtual void run() = 0;

 private:
  friend class Workers;
  Ref<Errand> next_;
  std::exception_ptr failure_;
  bool done_ = false;
};

/// Threads that run errands in the order of submission. They are apart from the pool, as they may block on files.
class Workers {
 public:
  /// The system may refuse some threads, or all: see any().
  explicit Workers(Index count) : threads_(count) {
    // Signals are left to the program's own threads.
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    while (started_ < count && pthread_create(&threads_[started_], nullptr, serve, this) == 0) ++started_;
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  /// Waits only for the errands that have begun.
  ~Workers() {
    change([&] { stopping_ = true; });
    for (Index k = 0; k < started_; ++k) pthread_join(threads_[k], nullptr);
    pthread_cond_destroy(&changed_);
  }

  bool any() const { return started_ > 0; }

  void submit(const Ref<Errand>& errand) {
    change([&] {
      (first_ ? last_->next_ : first_) = errand;
      last_ = errand.get();
    });
  }

  /// Forgets the errands that have not begun.
  void cancel() {
    change([&] { first_ = {}; });
  }

  void wait(const Errand& errand) {
    const std::lock_guard lock(mutex_);
    while (!errand.done_) pthread_cond_wait(&changed_, mutex_.native_handle());
    if (errand.failure_) std::rethrow_exception(errand.failure_);
  }

 private:
  template <class F>
  void change(const F& f) {
    const std::lock_guard lock(mutex_);
    f();
    pthread_cond_broadcast(&changed_);
  }

  /// Null once it is time to stop.
  Ref<Errand> take() {
    const std::lock_guard lock(mutex_);
    while (!first_ && !stopping_) pthread_cond_wait(&changed_, mutex_.native_handle());
    if (stopping_) return {};
    return std::exchange(first_, std::exchange(first_->next_, {}));
  }

  static void* serve(void* erased) {
    Workers& workers = *static_cast<Workers*>(erased);
    while (const Ref<Errand> errand = workers.take()) {
      try {
        errand->run();
      } catch (...) {
        errand->failure_ = std::current_exception();
      }
      workers.change([&] { errand->done_ = true; });
    }
    return nullptr;
  }

  std::mutex mutex_;
  pthread_cond_t changed_ = PTHREAD_COND_INITIALIZER;
  Ref<Errand> first_;
  Errand* last_ = nullptr;
  bool stopping_ = false;
  Array<pthread_t> threads_;
  Index started_ = 0;
};

}  // namespace weft::detail
