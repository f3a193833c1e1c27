#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <utility>

#include "weft/data/workers.hpp"
#include "weft/distributed/group/meeting.hpp"
#include "weft/tensor/in_place.hpp"

namespace weft::detail {

/// Counts this thread among a transport's waiters until the end of the scope.
class Waiter {
 public:
  explicit Waiter(Transport& transport) : count_(transport.waiters) { ++count_; }
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() { --count_; }

 private:
  std::atomic<int>& count_;
};

/// A line, with the thread that takes its calls in order.
class Lane : public Counted {
 public:
  explicit Lane(Line members) : line(std::move(members)) {}
  ~Lane() override { delete workers_; }

  const Line line;
  std::atomic<Index> calls{0};
  /// Held while a call runs.
  std::mutex turn;
  std::atomic<int> unfinished{0};

  /// Gives the thread that will run `errand`, or null if it has run. A caller that would only wait runs it itself if
  /// nothing is ahead, which saves two wake-ups, and a thread in programs that never overlap.
  Workers* submit(const Ref<Errand>& errand, bool blocking) {
    if (unfinished.fetch_add(1) != 0 || !blocking) {
      const std::lock_guard lock(starting_);
      if (workers_ == nullptr) workers_ = new Workers(1);
      if (workers_->any()) {
        workers_->submit(errand);
        return workers_;
      }
    }
    const Waiter waiter(line.transport());
    errand->run();
    return nullptr;
  }

 private:
  std::mutex starting_;
  Workers* workers_ = nullptr;
};

/// A call that has passed the rank's own checks.
class Job : public Errand {
 public:
  /// A barrier has no tensors.
  Job(Lane& lane, const Header& call, Ref<Body> out, Ref<Body> in)
      : lane_(lane), call_(call), out_(std::move(out)), in_(std::move(in)) {}

  void run() noexcept override {
    const std::lock_guard lock(lane_.turn);
    // The pool is left to the threads that compute.
    const int sharers = std::exchange(pool_sharers, ThreadPool::max_threads);
    Ref<Meeting> meeting;
    try {
      meeting = Ref(new Meeting(lane_.line, call_));
      meeting->agree();
      if (out_) move_elements(*meeting);
    } catch (const std::exception& error) {
      fault_ = std::current_exception();
      Transport& transport = lane_.line.transport();
      transport.leave(concat({"rank ", transport.rank, " failed in ", call_, ": ", error.what()}));
      transport.keep_alive(Ref<Counted>::share(meeting.get()));
    }
    pool_sharers = sharers;
    meeting = {};
    out_ = in_ = {};
    lane_.unfinished.fetch_sub(1);
    finished_.store(true, std::memory_order_release);
  }

  bool finished() const { return finished_.load(std::memory_order_acquire); }
  /// Once it has finished.
  const std::exception_ptr& fault() const { return fault_; }

 private:
  /// Elements travel in row-major order, so ranks need not agree on a layout.
  void move_elements(Meeting& meeting) const {
    constexpr LayoutKind rows = LayoutKind::contiguous;
    const Ref<Body> out = lies_as(*out_, rows) ? out_ : allocate(out_->dtype, out_->shape, rows, device_of(*out_));
    const bool reads =
        call_.kind != Collective::receive && (call_.kind != Collective::broadcast || call_.root == lane_.line.place());
    Ref<Body> in = in_;
    if (!reads || in_.get() == out_.get()) {
      in = out;
      if (reads && out.get() != out_.get()) copy_elements(*out, *in_);
    }
    if (reads && (!lies_as(*in, rows) || clash(*out, *in))) in = dense_copy(*in, rows);
    meeting.move_elements(out, in);
    const bool writes =
        call_.kind != Collective::send && (call_.kind != Collective::broadcast || !reads || in_.get() != out_.get());
    if (writes && out.get() != out_.get()) copy_elements(*out_, *out);
  }

  /// Whether writing `out` would spoil `in` before it has been read.
  bool clash(const Body& out, const Body& in) const {
    if (!may_overlap(out, in)) return false;
    const Index before = lane_.line.place() * smaller(out.shape.numel(), in.shape.numel()) * size_of(in.dtype);
    if (call_.kind == Collective::all_gather) return in.address() != out.address() + before;
    if (call_.kind == Collective::reduce_scatter) return out.address() != in.address() + before;
    return call_.kind == Collective::all_to_all;
  }

  Lane& lane_;
  Header call_;
  Ref<Body> out_, in_;
  std::exception_ptr fault_;
  std::atomic<bool> finished_{false};
};

/// What the copies of a Work share. It waits before it goes, so no tensor is touched once nobody could wait for it.
class Pending : public Counted {
 public:
  Pending(Ref<Lane> lane, Job* job, bool blocking)
      : lane_(std::move(lane)), job_(job), workers_(lane_->submit(job_, blocking)) {}
  ~Pending() override { settle(); }

  bool done() const { return job().finished(); }

  void wait() const {
    settle();
    if (job().fault()) std::rethrow_exception(job().fault());
  }

 private:
  const Job& job() const { return static_cast<const Job&>(*job_); }
  void settle() const {
    if (workers_ == nullptr) return;
    const Waiter waiter(lane_->line.transport());
    workers_->wait(*job_);
  }

  Ref<Lane> lane_;
  Ref<Errand> job_;
  Workers* workers_;
};

}  // namespace weft::detail
