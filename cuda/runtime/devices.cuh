#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "runtime/status.cuh"
#include "weft/core/device.hpp"

namespace weft::detail::gpu {

/// The GPUs of this machine, or why there are none.
struct Census {
  int count = 0;
  std::string problem;
};

inline Census take_census() {
  int count = 0, driver = 0, runtime = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return {count <= Device::max_index ? count : Device::max_index + 1, {}};
  cudaGetLastError();
  if (status == cudaSuccess || status == cudaErrorNoDevice) {
    return {0, "the NVIDIA driver finds no GPU.\nCheck nvidia-smi and CUDA_VISIBLE_DEVICES, or use Device::cpu()."};
  }
  if (status == cudaErrorStubLibrary || cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return {0, "no NVIDIA driver is installed.\nInstall one, or use Device::cpu()."};
  }
  if (status == cudaErrorInsufficientDriver && cudaRuntimeGetVersion(&runtime) == cudaSuccess) {
    return {0, concat({"the NVIDIA driver supports CUDA ", driver / 1000, ".", driver % 1000 / 10, ", expected ",
                       runtime / 1000, " or later.\nUpdate it, or build with an older toolkit."})};
  }
  return {0, concat({"the NVIDIA driver did not start: ", cudaGetErrorString(status), "."})};
}

inline const Census& census() {
  static const auto* const found = new Census(take_census());
  return *found;
}

inline void check_exists(Device device) {
  const Census& gpus = census();
  if (gpus.count == 0) fail("Device::cuda", {gpus.problem});
  if (device.index() >= gpus.count) {
    fail("Device::cuda", {"'index' is ", device.index(), ", expected one below the number of GPUs, ", gpus.count, "."});
  }
}

inline void make_current(Device device) {
  check_exists(device);
  check(cudaSetDevice(device.index()), "cudaSetDevice");
}

/// The one `T(device)`, which is made on first use with `device` current. It is never destroyed, so that global tensors
/// can outlive main.
template <class T>
T& per_device(Device device) {
  static std::atomic<T*> made[Device::max_index + 1];
  static std::mutex mutex;
  std::atomic<T*>& slot = made[device.index()];
  if (slot.load(std::memory_order_acquire) == nullptr) {
    const std::lock_guard lock(mutex);
    make_current(device);
    if (slot.load(std::memory_order_relaxed) == nullptr) slot.store(new T(device), std::memory_order_release);
  }
  return *slot.load(std::memory_order_acquire);
}

/// The Ts of one device whose threads have ended.
template <class T>
struct Spares {
  explicit Spares(Device /*device*/) {}

  std::mutex mutex;
  std::vector<T*> idle;
};

/// This thread's `T(device)`, such as a library's handle, which two threads may not share. Makes `device` current.
/// A thread that ends leaves it to the next: destroying a handle waits for the whole GPU, NCCL's kernels included, and
/// crashes once the driver has shut down.
template <class T>
T& per_thread(Device device) {
  // Apart from `leaver`, so that a global's destructor can still use them.
  static thread_local T* held[Device::max_index + 1];
  static thread_local const struct Leaver {
    ~Leaver() {
      for (int index = 0; index <= Device::max_index; ++index) {
        if (held[index] == nullptr) continue;
        try {
          Spares<T>& spares = per_device<Spares<T>>(Device::cuda(index));
          const std::lock_guard lock(spares.mutex);
          spares.idle.push_back(std::exchange(held[index], nullptr));
        } catch (...) {  // NOLINT(bugprone-empty-catch): the next thread makes its own
        }
      }
    }
  } leaver;
  make_current(device);
  T*& mine = held[device.index()];
  if (mine != nullptr) return *mine;
  Spares<T>& spares = per_device<Spares<T>>(device);
  const std::lock_guard lock(spares.mutex);
  if (spares.idle.empty()) spares.idle.push_back(new T(device));
  mine = spares.idle.back();
  spares.idle.pop_back();
  return *mine;
}

}  // namespace weft::detail::gpu
