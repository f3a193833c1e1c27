#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "weft/core/allocator.hpp"
#include "weft/core/device_memory.hpp"
#include "weft/core/ref.hpp"
#include "weft/core/tracer.hpp"

namespace weft::detail {

class Stash;
class Storage;

/// Work that has been put off, and will give a storage its elements.
class Producer : public Counted {
 public:
  /// Fills the storage, hands it on to another producer, or throws.
  virtual void produce(Storage& storage) = 0;
  virtual bool is_recipe() const { return false; }
};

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

  /// One that has no memory until somebody reads it.
  Storage(std::size_t bytes, Device device, Ref<Producer> producer)
      : data_(nullptr),
        bytes_(bytes),
        owned_(true),
        promised_(true),
        device_(device),
        pending_(true),
        producer_(std::move(producer)) {}

  ~Storage() override {
    if (!owned_ || promised_) return;
    if (pinned_) {
      gpu::installed<gpu::Memory>->deallocate_pinned(data_);
    } else if (device_.is_cuda()) {
      gpu::installed<gpu::Memory>->deallocate(device_, data_, bytes_);
    } else {
      Allocator::instance().deallocate(data_, bytes_);
    }
  }

  /// Runs what is pending first.
  std::byte* data() {
    if (is_pending()) await();
    return data_as_it_is();
  }
  std::byte* data_as_it_is() const { return static_cast<std::byte*>(data_); }
  std::size_t bytes() const { return bytes_; }
  bool owned() const { return owned_; }
  /// Whether its memory may be reached without it: through another storage, or from outside weft.
  bool borrowed() const { return ((!owned_ && !unshared_) || loans_ != 0) && data_ != nullptr; }
  /// Counts those outside weft who hold its address.
  void add_loans(int count) { loans_ += count; }
  bool read_only() const { return read_only_; }
  bool pinned() const { return pinned_; }
  Device device() const { return device_; }

  /// Counts in-place writes, so that backward can tell that what it saved has changed.
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  /// Comes before each write, so it is also where memory that must not be written is guarded.
  void bump_version() {
    check_writable();
    version_.fetch_add(1, std::memory_order_relaxed);
  }
  /// For a caller that has other things to change before it writes.
  void check_writable() const {
    if (read_only_) fail_read_only();
  }

  bool is_pending() const { return pending_.load(std::memory_order_acquire); }
  /// Null unless it is pending.
  Ref<Producer> producer() {
    const Turn turn(*this);
    return producer_;
  }
  void wait_for(Ref<Producer> producer) {
    const Turn turn(*this);
    std::swap(producer_, producer);
    pending_.store(static_cast<bool>(producer_), std::memory_order_release);
  }
  /// Ends the wait. A storage that had no memory takes that of `backing`.
  void fill(const Ref<Storage>& backing) {
    if (backing) data_ = (backing_ = backing)->data_;
    wait_for({});
  }
  /// The storage whose memory it took, if any.
  const Ref<Storage>& backing() const { return backing_; }

  /// Set if the elements are a copy that can be made again. A graph then leaves them to this, and nothing may write.
  Ref<Stash> stash;

 protected:
  /// For a subclass that keeps somebody else's memory alive, and knows more about it.
  bool unshared_ = false, read_only_ = false;

 private:
  /// Guards `producer_`, for a few instructions.
  struct Turn {
    explicit Turn(Storage& storage) : taken(storage.turn_taken_) {
      while (taken.exchange(true, std::memory_order_acquire)) continue;
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { taken.store(false, std::memory_order_release); }

    std::atomic<bool>& taken;
  };

  [[gnu::noinline]] void await() {
    while (const Ref<Producer> next = producer()) next->produce(*this);
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void fail_read_only() {
    fail("from_dlpack", {"the tensor was lent as read-only, so it cannot be written in place.\nclone() it first."});
  }

  static void* allocate(std::size_t bytes, Device device) {
    if (tracer != nullptr && !device.is_meta()) tracer->allocated(bytes);
    if (device.is_cpu()) return Allocator::instance().allocate(bytes);
    return device.is_meta() ? nullptr : gpu::table<gpu::Memory>().allocate(device, bytes);
  }

  static bool lies_in_pinned_block(const void* data) {
    return data != nullptr && gpu::installed<gpu::Memory> != nullptr && gpu::installed<gpu::Memory>->is_pinned(data);
  }

  void* data_;
  std::size_t bytes_;
  bool owned_;
  bool pinned_ = false, promised_ = false;
  Device device_;
  std::atomic<bool> pending_{false}, turn_taken_{false};
  std::atomic<int> loans_{0};
  Ref<Producer> producer_;
  Ref<Storage> backing_;
  std::atomic<std::uint64_t> version_{0};
};

}  // namespace weft::detail
