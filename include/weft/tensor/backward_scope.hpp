#pragma once

#include <utility>

#include "weft/core/error.hpp"
#include "weft/core/ref.hpp"

namespace weft::detail {

class BackwardPass;

/// Something to do when the outermost backward pass ends.
class Epilogue : public Counted {
 public:
  virtual void finish() = 0;
  /// In place of finish(), or after a finish() that threw.
  virtual void clean_up() noexcept = 0;

  Ref<Epilogue> next;
};

/// Lasts for one backward pass. It is no part of the modes, which checkpoint() replaces while a pass is running.
class BackwardScope {
 public:
  explicit BackwardScope(const BackwardPass& running) : pass(running) {
    if (outermost == nullptr) outermost = this;
  }
  BackwardScope(const BackwardScope&) = delete;
  BackwardScope& operator=(const BackwardScope&) = delete;
  ~BackwardScope() {
    if (outermost == this) outermost = nullptr;
    for (; first_; first_ = first_->next) first_->clean_up();
  }

  void add(Ref<Epilogue> epilogue) {
    Ref<Epilogue>* link = &first_;
    while (*link) link = &(*link)->next;
    *link = std::move(epilogue);
  }

  void finish() {
    for (; first_; first_ = first_->next) first_->finish();
  }

  /// Null unless a pass is running on this thread.
  static inline constinit thread_local BackwardScope* outermost = nullptr;
  const BackwardPass& pass;

 private:
  Ref<Epilogue> first_;
};

/// Calls `finish()` when the outermost backward() or grad() of this thread has run its graph, in the order of these
/// calls. What it throws comes out of that pass. If the pass throws before `finish` has returned, `clean_up()` is
/// called, and must not throw.
template <class Finish, class CleanUp = void (*)()>
void at_end_of_backward(
    Finish finish, CleanUp clean_up = [] {}) {
  struct Callbacks final : Epilogue {
    Callbacks(Finish&& finish, CleanUp&& clean_up) : on_end(std::move(finish)), on_throw(std::move(clean_up)) {}
    void finish() override { on_end(); }
    void clean_up() noexcept override { on_throw(); }

    Finish on_end;
    CleanUp on_throw;
  };
  if (BackwardScope::outermost == nullptr) fail("at_end_of_backward", {"no backward pass is running on this thread."});
  BackwardScope::outermost->add(Ref<Epilogue>(new Callbacks(std::move(finish), std::move(clean_up))));
}

}  // namespace weft::detail
