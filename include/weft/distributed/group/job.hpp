#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <utility>

#include "weft/data/workers.hpp"
#include "weft/distributed/group/meeting.hpp"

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
  /// From the first call on GPU tensors, which were on `device`.
  Ref<gpu::Communicator> gpus;
  Device device;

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

/// A call that has passed the rank's own checks. On a GPU, it has finished once it is queued on the lane's stream.
class Job : public Errand {
 public:
  /// The route is null if there are no elements.
  Job(Lane& lane, const Header& call, Route route) : lane_(lane), call_(call), route_(std::move(route)) {
    if (!route_.out || !call.on_gpu) return;
    // Both belong to the caller's place in the device's stream.
    gpu::Collectives& table = gpu::table<gpu::Collectives>();
    const Index size = table.workspace_size(call.kind, call.op, gpu_view(*route_.in), lane.line.size());
    if (size != 0) workspace_ = allocate(call.dtype, {size}, LayoutKind::contiguous, device_of(*route_.out));
    ready_ = table.mark(device_of(*route_.out));
  }

  void run() noexcept override {
    const std::lock_guard lock(lane_.turn);
    // The pool is left to the threads that compute.
    const int sharers = std::exchange(pool_sharers, ThreadPool::max_threads);
    const double start = tracer_ ? steady_seconds() : 0;
    Ref<Meeting> meeting;
    try {
      meeting = Ref(new Meeting(lane_.line, call_));
      meeting->agree();
      if (route_.out) call_.on_gpu ? enqueue_on_gpu(*meeting) : meeting->move_elements(route_);
    } catch (const std::exception& error) {
      fault_ = std::current_exception();
      Transport& transport = lane_.line.transport();
      transport.leave(concat({"rank ", transport.rank, " failed in ", call_, ": ", error.what()}));
      transport.keep_alive(Ref<Counted>::share(meeting.get()));
    }
    if (tracer_) {
      const Index bytes = route_.out ? call_.shape.numel() * size_of(call_.dtype) : 0;
      tracer_->communicated(to_string(call_.kind), start, steady_seconds(), static_cast<std::size_t>(bytes));
    }
    pool_sharers = sharers;
    meeting = {};
    if (!end_) release();
    lane_.unfinished.fetch_sub(1);
    finished_.store(true, std::memory_order_release);
  }

  bool done() const { return finished_.load(std::memory_order_acquire) && (!end_ || fault_ || end_->reached()); }

  /// Once it has run: puts it before the GPU's later work, which may then reuse its memory.
  void join() {
    if (!end_) return;
    const std::lock_guard lock(joining_);
    if (route_.out) end_->hold_back();
    release();
  }

  /// Once it has run.
  void throw_fault() const {
    if (fault_) std::rethrow_exception(fault_);
    if (end_) throw_gpu_fault();
  }

  /// Keeps the communication thread from being the last owner of an exception that the caller has read. The runtime
  /// counts those owners where ThreadSanitizer cannot see it.
  void drop_fault() { fault_ = nullptr; }

 private:
  void enqueue_on_gpu(Meeting& meeting) {
    const Device device = device_of(*route_.out);
    if (!lane_.gpus) {
      lane_.gpus = meeting.connect(device);
      lane_.device = device;
    }
    if (device != lane_.device) {
      fail(to_string(call_.kind), {"the tensor is on ", device, ", expected ", lane_.device,
                                   ", as in the group's earlier calls.\nUse split to get a group for another GPU."});
    }
    const auto view = [](const Ref<Body>& body) { return body ? gpu_view(*body) : gpu::View(); };
    lane_.gpus->enqueue({call_.kind, call_.op, call_.root, view(route_.out), view(route_.in), view(route_.source),
                         view(route_.target), view(workspace_), to_string(call_)},
                        ready_, end_);
    throw_gpu_fault();
  }

  void throw_gpu_fault() const {
    if (const std::string cause = lane_.gpus->fault(); !cause.empty()) lane_.line.fail_call(call_, cause);
  }

  void release() {
    route_ = {};
    workspace_ = {};
  }

  Lane& lane_;
  Header call_;
  /// That of the thread that made the call.
  Ref<Tracer> tracer_ = Ref<Tracer>::share(tracer);
  Route route_;
  Ref<Body> workspace_;
  Ref<gpu::Milestone> ready_, end_;
  std::mutex joining_;
  std::exception_ptr fault_;
  std::atomic<bool> finished_{false};
};

/// What the copies of a Work share. It waits before it goes, so no tensor is touched once nobody could wait for it.
class Pending : public Counted {
 public:
  Pending(Ref<Lane> lane, Job* job, bool blocking)
      : lane_(std::move(lane)), job_(job), workers_(lane_->submit(job_, blocking)) {}
  ~Pending() override {
    settle();
    job().drop_fault();
  }

  bool done() const { return job().done(); }

  void wait() const {
    settle();
    job().throw_fault();
  }

 private:
  Job& job() const { return static_cast<Job&>(*job_); }
  void settle() const {
    if (workers_ != nullptr) {
      const Waiter waiter(lane_->line.transport());
      workers_->wait(*job_);
    }
    job().join();
  }

  Ref<Lane> lane_;
  Ref<Errand> job_;
  Workers* workers_;
};

}  // namespace weft::detail
