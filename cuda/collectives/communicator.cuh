#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <string>
#include <thread>

#include "collectives/schedule.cuh"

namespace weft::detail::gpu::collectives {

class Event final : public Milestone {
 public:
  /// The point that `queue`, a stream of `device`, has been filled to.
  static Ref<Milestone> record(Device device, cudaStream_t queue) {
    make_current(device);
    auto* const event = new Event(device);
    Ref<Milestone> result(event);
    check(cudaEventRecord(event->handle_, queue), "cudaEventRecord");
    return result;
  }
  ~Event() override { check_later(cudaEventDestroy(handle_)); }

  bool reached() const override {
    const cudaError_t status = cudaEventQuery(handle_);
    if (status == cudaErrorNotReady) {
      cudaGetLastError();
      return false;
    }
    check(status, "the GPU's queued work");
    return true;
  }

  void hold_back() const noexcept override { check_later(hold_back(main_)); }
  cudaError_t hold_back(cudaStream_t queue) const { return cudaStreamWaitEvent(queue, handle_, 0); }

 private:
  explicit Event(Device device) : main_(stream(device)) {
    check(cudaEventCreateWithFlags(&handle_, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }

  cudaStream_t main_;
  cudaEvent_t handle_ = nullptr;
};

/// A connection with its stream, and a thread that watches what is queued there, since a kernel whose peer is lost
/// would spin for ever.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const Collectives::Invitation& invitation, int rank, int ranks, Device device,
                   Supervisor& supervisor, const std::string& name)
      : connection_(invitation, rank, ranks, device, supervisor, name),
        device_(device),
        rank_(rank),
        ranks_(ranks),
        side_(open_side_stream()),
        watchdog_([this] { watch(); }) {}

  /// Waits for what is queued, which takes no longer than the timeout.
  ~NcclCommunicator() override {
    change([&] { closing_ = true; });
    watchdog_.join();
    close_side_stream(side_);
  }

  void enqueue(const Exchange& exchange, const Ref<Milestone>& ready, Ref<Milestone>& end) override {
    if (!connection_.fault().empty()) return;
    make_current(device_);
    check(static_cast<const Event&>(*ready).hold_back(side_), "cudaStreamWaitEvent");
    std::exception_ptr failure;
    try {
      Schedule(connection_, side_, rank_, ranks_, exchange).enqueue();
    } catch (const std::exception& error) {
      connection_.abort(error.what());
      failure = std::current_exception();
    }
    end = Event::record(device_, side_);
    if (failure) std::rethrow_exception(failure);
    connection_.note_launch();
    change([&] { flights_.push_back({ready, end, exchange.description}); });
  }

  std::string fault() override { return connection_.fault(); }

 private:
  struct Flight {
    Ref<Milestone> ready, end;
    std::string description;
  };

  template <class F>
  void change(const F& f) {
    const std::lock_guard lock(mutex_);
    f();
    changed_.notify_one();
  }

  void watch() {
    for (std::unique_lock lock(mutex_);; lock.lock()) {
      changed_.wait(lock, [&] { return closing_ || !flights_.empty(); });
      if (flights_.empty()) return;
      const Flight flight = std::move(flights_.front());
      flights_.pop_front();
      lock.unlock();
      try {
        make_current(device_);
        // The clock starts again once the GPU has got through the work that comes before.
        follow(*flight.ready, flight.description);
        follow(*flight.end, flight.description);
      } catch (const std::exception& error) {
        connection_.abort(error.what());
      }
    }
  }

  void follow(const Milestone& point, const std::string& what) {
    for (const Stopwatch watch; !point.reached() && connection_.check_health(what, watch);) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  Connection connection_;
  Device device_;
  int rank_, ranks_;
  cudaStream_t side_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Flight> flights_;
  bool closing_ = false;
  std::thread watchdog_;
};

}  // namespace weft::detail::gpu::collectives
