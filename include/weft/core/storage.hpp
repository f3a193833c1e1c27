#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "weft/core/allocator.hpp"
#include "weft/core/device_memory.hpp"
#include "weft/core/ref.hpp"

namespace weft::detail {

/// A block of elements, shared by a tensor and its views.
class Storage : public Counted {
 public:
  /// On the meta device, data() is null.
  explicit Storage(std::size_t bytes, Device device = {})
      : data_(allocate(bytes, device)), bytes_(bytes), owned_(!device.is_meta()), device_(device) {}

  struct Pinned {};
  Storage(std::size_t bytes, Pinned /*tag*/)
      : data_(gpu::table<gpu::Memory>().allocate_pinned(bytes)), bytes_(bytes), owned_(true), pinned_(true) {}

  /// Memory that belongs to the caller.
  Storage(void* data, std::size_t bytes, Device device = {})
      : data_(data), bytes_(bytes), owned_(false), pinned_(lies_in_pinned_block(data)), device_(device) {}

  ~Storage() override {
    if (!owned_) return;
    if (pinned_) {
      gpu::installed<gpu::Memory>->deallocate_pinned(data_);
    } else if (device_.is_cuda()) {
      gpu::installed<gpu::Memory>->deallocate(device_, data_, bytes_);
    } else {
      Allocator::instance().deallocate(data_, bytes_);
    }
  }

  std::byte* data() const { return static_cast<std::byte*>(data_); }
  std::size_t bytes() const { return bytes_; }
  bool owned() const { return owned_; }
  bool pinned() const { return pinned_; }
  Device device() const { return device_; }

  /// Counts in-place writes, so that backward can tell that what it saved has changed.
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void bump_version() { version_.fetch_add(1, std::memory_order_relaxed); }

 private:
  static void* allocate(std::size_t bytes, Device device) {
    if (device.is_cpu()) return Allocator::instance().allocate(bytes);
    return device.is_meta() ? nullptr : gpu::table<gpu::Memory>().allocate(device, bytes);
  }

  static bool lies_in_pinned_block(const void* data) {
    return data != nullptr && gpu::installed<gpu::Memory> != nullptr && gpu::installed<gpu::Memory>->is_pinned(data);
  }

  void* data_;
  std::size_t bytes_;
  bool owned_;
  bool pinned_ = false;
  Device device_;
  std::atomic<std::uint64_t> version_{0};
};

}  // namespace weft::detail
