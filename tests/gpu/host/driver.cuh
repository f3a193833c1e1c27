#pragma once

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <utility>

#include "machine.cuh"

// Thrust includes the real header where there is one. The names below hide its own, except for its macros.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#undef cudaEventDisableTiming
#undef cudaHostAllocMapped
#undef cudaHostAllocPortable
#undef cudaStreamDefault
#endif

// The calls of cuda_runtime.h that cuda/runtime/ makes, on the pretend machine.
namespace weft::detail::gpu {

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorStubLibrary,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorInvalidDevice,
  cudaErrorNoKernelImageForDevice,
  cudaErrorNotReady,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };

inline constexpr int cudaMemLocationTypeDevice = 1, cudaMemAccessFlagsProtReadWrite = 3;
inline constexpr unsigned cudaHostAllocPortable = 1, cudaHostAllocMapped = 2, cudaStreamDefault = 0,
                          cudaEventDisableTiming = 2;

struct cudaMemAccessDesc {
  struct {
    int type, id;
  } location;
  int flags;
};

namespace pretend {

struct Event {
  int gpu;
  Stream* stream = nullptr;
  std::size_t position = 0;
};

inline thread_local int current_gpu = 0;

inline cudaError_t enqueue(Stream* stream, std::function<void()> step) {
  const std::lock_guard lock(machine().mutex);
  stream->queued.push_back(std::move(step));
  return cudaSuccess;
}

inline cudaError_t enqueue_copy(void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes,
                                Stream* stream) {
  require(gpu_of(to) == to_gpu && gpu_of(from) == from_gpu, "a copy's memory is not where the call says");
  return enqueue(stream, [=] { std::memcpy(real_address(to), real_address(from), bytes); });
}

/// Null if there is no room. NaNs show what was never written.
inline void* fresh_block(std::size_t bytes) {
  void* block = nullptr;
  if (bytes > machine().capacity || posix_memalign(&block, 256, bytes) != 0) return nullptr;
  return std::memset(block, 0xFF, bytes);
}

}  // namespace pretend

using cudaStream_t = pretend::Stream*;
using cudaEvent_t = pretend::Event*;
using cudaMemPool_t = void*;

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t /*status*/) { return "a pretend error"; }

inline cudaError_t cudaDriverGetVersion(int* version) {
  *version = pretend::machine().driver_version;
  return cudaSuccess;
}
inline cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = pretend::runtime_version;
  return cudaSuccess;
}
inline cudaError_t cudaGetDeviceCount(int* count) {
  if (pretend::machine().driver_version < pretend::runtime_version) return cudaErrorInsufficientDriver;
  *count = pretend::machine().visible_gpus;
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}
inline cudaError_t cudaSetDevice(int gpu) {
  if (gpu >= pretend::gpu_count) return cudaErrorInvalidDevice;
  pretend::current_gpu = gpu;
  return cudaSuccess;
}
inline cudaError_t cudaDeviceCanAccessPeer(int* can, int gpu, int peer) {
  *can = gpu != peer ? 1 : 0;
  return cudaSuccess;
}

inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const std::lock_guard lock(pretend::machine().mutex);
  *stream = &pretend::machine().streams.emplace_back();
  (*stream)->gpu = pretend::current_gpu;
  return cudaSuccess;
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(pretend::machine().mutex);
  stream->run_until(stream->end());
  return cudaSuccess;
}
inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return pretend::enqueue(stream, [mark = *event] { mark.stream->run_until(mark.position); });
}

inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new pretend::Event{pretend::current_gpu};
  return cudaSuccess;
}
inline cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  pretend::require(event->gpu == stream->gpu, "an event is recorded on another GPU's stream");
  const std::lock_guard lock(pretend::machine().mutex);
  *event = {stream->gpu, stream, stream->end()};
  return cudaSuccess;
}
inline cudaError_t cudaEventQuery(cudaEvent_t event) {
  const std::lock_guard lock(pretend::machine().mutex);
  return event->stream->taken >= event->position ? cudaSuccess : cudaErrorNotReady;
}
inline cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const std::lock_guard lock(pretend::machine().mutex);
  event->stream->run_until(event->position);
  return cudaSuccess;
}

inline cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  pretend::Machine& machine = pretend::machine();
  const std::lock_guard lock(machine.mutex);
  *total = machine.capacity;
  *free = machine.capacity - machine.used[pretend::current_gpu];
  return cudaSuccess;
}
inline cudaError_t cudaMallocAsync(void** address, std::size_t bytes, cudaStream_t stream) {
  pretend::Machine& machine = pretend::machine();
  const std::lock_guard lock(machine.mutex);
  void* const block = bytes <= machine.capacity - machine.used[stream->gpu] ? pretend::fresh_block(bytes) : nullptr;
  if (block == nullptr) return cudaErrorMemoryAllocation;
  machine.used[stream->gpu] += machine.blocks[block] = bytes;
  *address = pretend::with_tag(block, stream->gpu);
  return cudaSuccess;
}
inline cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  return pretend::enqueue(stream, [gpu = pretend::gpu_of(address), block = pretend::real_address(address)] {
    pretend::machine().used[gpu] -= pretend::machine().blocks.extract(block).mapped();
    std::free(block);
  });
}
inline cudaError_t cudaHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  *address = pretend::fresh_block(bytes);
  return *address != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}
inline cudaError_t cudaFreeHost(void* address) {
  std::free(address);
  return cudaSuccess;
}

inline cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int gpu) {
  *pool = &pretend::machine().used[gpu];
  return cudaSuccess;
}
inline cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*pool*/, std::size_t /*kept*/) { return cudaSuccess; }
inline cudaError_t cudaMemPoolSetAccess(cudaMemPool_t /*pool*/, const cudaMemAccessDesc* /*access*/,
                                        std::size_t /*count*/) {
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                                   cudaStream_t stream) {
  return pretend::enqueue_copy(to, kind == cudaMemcpyDeviceToHost ? -1 : stream->gpu, from,
                               kind == cudaMemcpyHostToDevice ? -1 : stream->gpu, bytes, stream);
}
inline cudaError_t cudaMemcpyPeerAsync(void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes,
                                       cudaStream_t stream) {
  return pretend::enqueue_copy(to, to_gpu, from, from_gpu, bytes, stream);
}

}  // namespace weft::detail::gpu
