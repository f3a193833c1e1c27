#pragma once

#include <mutex>
#include <utility>

#include "kernels/faults.cuh"
#include "runtime/devices.cuh"
#include "weft/gpu/runtime.hpp"

// Each device has one stream, for all threads. Whatever orders two calls on the host then orders them on the device, so
// tensors pass between threads as they do on the CPU, and freed memory can be handed out again at once.
namespace weft::detail::gpu {

struct Queue {
  // Not cudaStreamNonBlocking, so that a user's kernel on the default stream is in order too.
  explicit Queue(Device /*device*/) {
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, sizeof(Fault), cudaHostAllocPortable | cudaHostAllocMapped), "cudaHostAlloc");
    fault = new (memory) Fault{};
    check(cudaStreamCreateWithFlags(&stream, cudaStreamDefault), "cudaStreamCreateWithFlags");
  }

  cudaStream_t stream = nullptr;
  /// In host memory that kernels can write, so that looking at it costs no copy.
  Fault* fault = nullptr;
  std::mutex fault_mutex;
};

/// Makes `device` the thread's current one, and gives the stream for its work.
inline cudaStream_t stream(Device device) {
  make_current(device);
  return per_device<Queue>(device).stream;
}

/// Where the kernels of `device` note a fault.
inline Fault* fault_slot(Device device) { return per_device<Queue>(device).fault; }

/// After a wait: throws what has gone wrong since the last one.
inline void raise_faults(Device device) {
  check_deferred();
  Queue& queue = per_device<Queue>(device);
  const std::lock_guard lock(queue.fault_mutex);
  if (*static_cast<volatile int*>(&queue.fault->kind) == 0) return;
  // The kernel may be a later one, from another thread, that is still writing its report.
  check(cudaStreamSynchronize(stream(device)), "cudaStreamSynchronize");
  FaultKinds::instance().raise(std::exchange(*queue.fault, {}));
}

inline void wait_for(Device device) {
  ++wait_count;
  check(cudaStreamSynchronize(stream(device)), "the GPU's queued work");
}

/// The point that a device's stream has been filled to.
class StreamMark {
 public:
  explicit StreamMark(Device device) {
    cudaStream_t queue = stream(device);
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreateWithFlags");
    const cudaError_t status = cudaEventRecord(event_, queue);
    if (status != cudaSuccess) check_later(cudaEventDestroy(event_));
    check(status, "cudaEventRecord");
  }
  StreamMark(const StreamMark&) = delete;
  StreamMark& operator=(const StreamMark&) = delete;
  ~StreamMark() { check_later(cudaEventDestroy(event_)); }

  bool reached() const {
    const cudaError_t status = cudaEventQuery(event_);
    if (status == cudaErrorNotReady) {
      cudaGetLastError();
      return false;
    }
    check(status, "the GPU's queued work");
    return true;
  }

  void wait() const {
    ++wait_count;
    check(cudaEventSynchronize(event_), "the GPU's queued work");
  }

  /// What is queued on `device` from now on starts after this point. The host does not wait.
  void hold_back(Device device) const { check(cudaStreamWaitEvent(stream(device), event_, 0), "cudaStreamWaitEvent"); }

 private:
  cudaEvent_t event_ = nullptr;
};

}  // namespace weft::detail::gpu
