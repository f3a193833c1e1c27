#pragma once

#include <string_view>

#include "weft/gpu/devices.hpp"
#include "weft/tensor/op.hpp"
#include "weft/tensor/placement.hpp"

namespace weft {

struct ToOptions {
  /// A copy from a GPU to the CPU goes into pinned memory, and is waited for only when it is read. Copies to a GPU
  /// never wait.
  bool non_blocking = false;
};

namespace detail {

/// Its operand and its gradient may be wrappers, which move whole.
struct Transfer {
  static constexpr std::string_view name = "to";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_gpu = true;

  Device from, to;
  bool pinned = false;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return DynTensor<T>(placed_on(body(x), to, true, pinned));
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, from == to ? grad : dispatch<DynTensor<T>>(Transfer{to, from}, grad));
  }
};

template <class T, class L>
Tensor<T, L> transferred(const Tensor<T, L>& x, Device device, bool pinned) {
  return Tensor<T, L>(handle(dispatch<DynTensor<T>>(Transfer{x.device(), device, pinned}, DynTensor<T>(handle(x)))));
}

inline bool is_pinned(const Body& tensor) {
  if (!tensor.wrapped) return tensor.storage->pinned();
  for (const InnerTensor& inner : tensor.wrapped->inner) {
    if (inner.body && !is_pinned(*inner.body)) return false;
  }
  return true;
}

}  // namespace detail

/// `x` on `device`: itself if it is there already. Its gradient comes back the same way. Its copy on the meta device
/// has no values, so no gradient flows back from it, and it cannot be moved back.
template <Element T, LayoutPolicy Layout>
Tensor<T, Layout> to(const Tensor<T, Layout>& x, Device device, const ToOptions& options = {}) {
  if (x.device() == device) return x;
  detail::check_has_values("to", detail::body(x), "'x'");
  if (device.is_meta()) return Tensor<T, Layout>(detail::placed_on(detail::body(x), device, false));
  return detail::transferred(x, device, options.non_blocking && device.is_cpu());
}

/// Whether `x` is in page-locked host memory.
inline bool is_pinned(const TensorBase& x) { return detail::is_pinned(detail::body(x)); }

/// `x` in page-locked host memory, which a GPU reads and writes while the host goes on. Whatever then uses the tensor
/// on the host waits for those copies, but a pointer from an earlier data() cannot.
template <Element T, LayoutPolicy Layout>
Tensor<T, Layout> pin_memory(const Tensor<T, Layout>& x) {
  if (!x.device().is_cpu()) detail::fail("pin_memory", {"'x' is on ", x.device(), ", expected a tensor on the cpu."});
  return is_pinned(x) ? x : detail::transferred(x, Device::cpu(), true);
}

/// data() for a tensor on a GPU, for your own kernels on cuda_stream(x.device()). The host cannot read it.
template <Element T, LayoutPolicy Layout>
T* device_data(const Tensor<T, Layout>& x) {
  static_assert(!WrapperLayout<Layout>, "weft: a wrapper has no elements of its own. Use unwrap(x).");
  if (!x.device().is_cuda()) detail::fail("device_data", {"'x' is on ", x.device(), ", expected a GPU.\nUse data()."});
  detail::announce_write("device_data", detail::raw_body(x));
  return reinterpret_cast<T*>(detail::body(x).address());
}

}  // namespace weft
