#pragma once

#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include "kernels/faults.cuh"

// What is built on either form of platform.cuh, which includes this last.
namespace weft::detail::gpu {

/// Null for an operand that is left out.
template <class T>
T* pointer(const View& view) {
  return pointer<T>(view.data);
}

/// Runs `f(index)` for each index below `count`, in no order.
template <class F>
void for_each_index(Device device, Index count, const F& f) {
  if (count == 0) return;
  with_thrust(device, [&](auto policy) { thrust::for_each_n(policy, thrust::counting_iterator<Index>(0), count, f); });
}

/// Uninitialised device memory. It may go out of scope as soon as the kernels that use it are queued.
template <class T>
class Workspace {
 public:
  Workspace(Device device, Index count)
      : device_(device),
        bytes_(static_cast<std::size_t>(count) * sizeof(T)),
        address_(table<Memory>().allocate(device, bytes_)) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { table<Memory>().deallocate(device_, address_, bytes_); }

  T* data() const { return pointer<T>(address_); }
  /// For a View.
  void* address() const { return address_; }

 private:
  Device device_;
  std::size_t bytes_;
  void* address_;
};

/// Made on the host and passed to a kernel: `Faults(device, "gather", "'index' holds {value}, expected below
/// {limit}.")`.
class Faults {
 public:
  Faults(Device device, std::string_view op, std::string_view message)
      : slot_(fault_slot(device)), kind_(FaultKinds::instance().kind_of(op, message)) {}

  WEFT_DEVICE void report(Index value, Index limit = 0) const {
    if (atomic_compare_exchange(&slot_->kind, 0, kind_) != 0) return;
    slot_->value = value;
    slot_->limit = limit;
  }

 private:
  Fault* slot_;
  int kind_;
};

}  // namespace weft::detail::gpu
