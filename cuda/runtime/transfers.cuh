#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include "runtime/pinned_allocator.cuh"

namespace weft::detail::gpu {

/// The driver may wait for the stream before it copies from pageable memory, so that goes through pinned blocks.
inline void upload(void* to, Device device, const void* from, std::size_t bytes) {
  PinnedAllocator& pinned = PinnedAllocator::instance();
  if (pinned.contains(from)) {
    pinned.order_after_copies(from, device);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream(device)), "a copy to the GPU");
    return pinned.note_copy(from, device, false);
  }
  constexpr std::size_t piece = std::size_t{16} << 20;
  const auto give_back = [&](void* block) { pinned.deallocate(block); };
  make_current(device);
  for (std::size_t done = 0; done < bytes; done += piece) {
    const std::size_t size = std::min(piece, bytes - done);
    const std::unique_ptr<void, decltype(give_back)> staged(pinned.allocate(size), give_back);
    std::memcpy(staged.get(), static_cast<const std::byte*>(from) + done, size);
    upload(static_cast<std::byte*>(to) + done, device, staged.get(), size);
  }
}

inline void download(void* to, const void* from, Device device, std::size_t bytes) {
  PinnedAllocator& pinned = PinnedAllocator::instance();
  const bool direct = pinned.contains(to);
  if (direct) pinned.order_after_copies(to, device);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream(device)), "a copy from the GPU");
  if (direct) return pinned.note_copy(to, device, true);
  wait_for(device);
  raise_faults(device);
}

/// Which GPUs have been let into one GPU's memory. Without that, a copy between them goes through the host.
class Visitors {
 public:
  explicit Visitors(Device owner) : owner_(owner) {}

  void admit(Device visitor) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(asked_[visitor.index()], true)) return;
    int reachable = 0;
    check(cudaDeviceCanAccessPeer(&reachable, visitor.index(), owner_.index()), "cudaDeviceCanAccessPeer");
    if (reachable == 0) return;
    cudaMemPool_t pool = nullptr;
    check(cudaDeviceGetMemPool(&pool, owner_.index()), "cudaDeviceGetMemPool");
    cudaMemAccessDesc access{};
    access.location.type = cudaMemLocationTypeDevice;
    access.location.id = visitor.index();
    access.flags = cudaMemAccessFlagsProtReadWrite;
    check(cudaMemPoolSetAccess(pool, &access, 1), "cudaMemPoolSetAccess");
  }

 private:
  Device owner_;
  std::mutex mutex_;
  bool asked_[Device::max_index + 1] = {};
};

/// The copy runs on the source's stream, after the target's earlier work and before its later work.
inline void copy_between(void* to, Device to_device, const void* from, Device from_device, std::size_t bytes) {
  if (to_device == from_device) {
    return check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream(to_device)), "a copy on the GPU");
  }
  per_device<Visitors>(to_device).admit(from_device);
  StreamMark(to_device).hold_back(from_device);
  check(cudaMemcpyPeerAsync(to, to_device.index(), from, from_device.index(), bytes, stream(from_device)),
        "a copy between GPUs");
  StreamMark(from_device).hold_back(to_device);
}

}  // namespace weft::detail::gpu
