#pragma once

#include "weft/tensor/op.hpp"

namespace weft {
namespace detail {

/// Uninitialised elements on `device` with the shape and layout of `like`, which is plain. A strided one gets no gaps.
[[gnu::noinline]] inline Ref<Body> allocate_like(const Body& like, Device device) {
  const Strides strides = like.layout == LayoutKind::strided ? contiguous::strides(like.shape) : like.strides;
  return allocate(like.dtype, like.shape, like.layout, strides, device);
}

/// A tensor like `source` on `device`, inner tensors and all, with no tie to the graph.
[[gnu::noinline]] inline Ref<Body> placed_on(const Body& source, Device device, bool with_values) {
  if (source.wrapped) {
    return map_inner(*source.wrapped,
                     [&](const InnerTensor& inner) { return placed_on(*inner.body, device, with_values); });
  }
  Ref<Body> result = allocate_like(source, device);
  if (with_values) copy_elements(*result, source);
  return result;
}

}  // namespace detail

/// `x` on `device`: itself if it is there already. Its copy on the meta device has no values, so no gradient flows back
/// from it, and it cannot be moved back.
template <Element T, LayoutPolicy Layout>
Tensor<T, Layout> to(const Tensor<T, Layout>& x, Device device) {
  if (x.device() == device) return x;
  detail::check_has_values("to", detail::body(x), "'x'");
  return Tensor<T, Layout>(detail::placed_on(detail::body(x), device, true));
}

}  // namespace weft
