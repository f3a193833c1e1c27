#pragma once

#include <atomic>
#include <chrono>
#include <cstring>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "nccl.cuh"
#include "weft/gpu/collectives.hpp"

namespace weft::detail::gpu::collectives {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

  /// Between two looks at something that is awaited: longer as time goes on.
  void pause() const {
    const double waited = seconds();
    if (waited < 1e-4) return std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::duration<double>(waited < 8e-3 ? waited / 4 : 2e-3));
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// One NCCL communicator, in the mode in which no call blocks, so that every wait can be given up. Its methods do
/// nothing once it has aborted. Two threads may use it.
class Connection {
 public:
  Connection(const Collectives::Invitation& invitation, int rank, int ranks, Device device, Supervisor& supervisor,
             std::string name)
      : device_(device), supervisor_(supervisor), name_(std::move(name)) {
    ncclUniqueId id;
    static_assert(sizeof id == sizeof invitation);
    std::memcpy(&id, &invitation, sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    make_current(device);
    accept(ncclCommInitRankConfig(&handle_, ranks, id, rank, &config), "connecting");
    settle("connecting");
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Finalising sends what the GPU has left with NCCL's host threads, but may wait for a rank that is gone.
  ~Connection() {
    if (handle_ == nullptr) return;
    check_later(cudaSetDevice(device_.index()));
    constexpr double patience = 5;
    ncclResult_t state = ncclCommFinalize(handle_);
    for (const Stopwatch watch; state == ncclInProgress && watch.seconds() < patience; watch.pause()) state = poll();
    state == ncclSuccess ? ncclCommDestroy(handle_) : ncclCommAbort(handle_);
  }

  /// Calls `calls(communicator)`, which gives its first bad result, as one group. Returns once that is on its stream.
  template <class Calls>
  void launch(const std::string& what, const Calls& calls) {
    {
      const std::lock_guard lock(mutex_);
      if (handle_ == nullptr || !accept(ncclGroupStart(), what)) return;
      const ncclResult_t result = calls(handle_), ended = ncclGroupEnd();
      if (!accept(result, what) || !accept(ended, what)) return;
    }
    settle(what);
  }

  /// Aborts if NCCL has found a fault, or if `watch` has run out. Gives whether all is well.
  bool check_health(const std::string& what, const Stopwatch& watch) {
    const std::lock_guard lock(mutex_);
    if (handle_ == nullptr || !accept(poll(), what)) return false;
    if (watch.seconds() < supervisor_.timeout()) return true;
    abort(concat({what, " did not end on the GPU of ", name_, " within the timeout of ", supervisor_.timeout(),
                  " s.\nAnother rank has died or stalled, or its GPU has."}));
    return false;
  }

  /// Stops NCCL's kernels. What follows them on the GPU then reads garbage, so the next synchronisation throws.
  void abort(const std::string& cause) {
    const std::lock_guard lock(mutex_);
    if (!fault_.empty()) return;
    fault_ = cause;
    if (launched_) {
      const int kind = FaultKinds::instance().kind_of("dist", cause);
      int none = 0;
      std::atomic_ref(fault_slot(device_)->kind).compare_exchange_strong(none, kind);
    }
    supervisor_.leave(cause);
    if (handle_ != nullptr) ncclCommAbort(std::exchange(handle_, nullptr));
  }

  /// From now on, someone may rely on a result.
  void note_launch() {
    const std::lock_guard lock(mutex_);
    launched_ = true;
  }

  std::string fault() {
    const std::lock_guard lock(mutex_);
    return fault_;
  }

 private:
  ncclResult_t poll() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t asked = ncclCommGetAsyncError(handle_, &state);
    return asked == ncclSuccess ? state : asked;
  }

  bool accept(ncclResult_t result, const std::string& what) {
    if (result == ncclSuccess || result == ncclInProgress) return true;
    abort(concat({"NCCL failed on ", name_, " in ", what, ": ", ncclGetErrorString(result), ". ",
                  ncclGetLastError(handle_), "\nEach rank needs a GPU of its own. NCCL_DEBUG=WARN tells more."}));
    return false;
  }

  void settle(const std::string& what) {
    for (const Stopwatch watch; check_health(what, watch); watch.pause()) {
      const std::lock_guard lock(mutex_);
      if (handle_ != nullptr && poll() == ncclSuccess) return;
    }
  }

  Device device_;
  Supervisor& supervisor_;
  std::string name_;
  std::recursive_mutex mutex_;
  ncclComm_t handle_ = nullptr;
  std::string fault_;
  bool launched_ = false;
};

}  // namespace weft::detail::gpu::collectives
