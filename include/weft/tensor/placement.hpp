#pragma once

#include "weft/tensor/wrapped.hpp"

// Copies of a body on another device. None is recorded.
namespace weft::detail {

/// Uninitialised elements on `device` with the shape and layout of `like`, which is plain. A strided one gets no gaps.
[[gnu::noinline]] inline Ref<Body> allocate_like(const Body& like, Device device, bool pinned = false) {
  const Strides strides = like.layout == LayoutKind::strided ? contiguous::strides(like.shape) : like.strides;
  Ref<Body> result = allocate(like.dtype, like.shape, like.layout, strides, pinned ? Device::meta() : device);
  if (pinned) result->storage = Ref(new Storage(result->storage->bytes(), Storage::Pinned{}));
  return result;
}

/// A tensor like `source` on `device`, inner tensors and all, with no tie to the graph.
[[gnu::noinline]] inline Ref<Body> placed_on(const Body& source, Device device, bool with_values, bool pinned = false) {
  if (source.wrapped) {
    return map_inner(*source.wrapped,
                     [&](const InnerTensor& inner) { return placed_on(*inner.body, device, with_values, pinned); });
  }
  Ref<Body> result = allocate_like(source, device, pinned);
  if (with_values) copy_elements(*result, source);
  return result;
}

/// How many elements lie from the first of a tensor that is not empty to its last, gaps included.
inline Index span_of(const Body& tensor) {
  Index last = 0;
  for (int axis = 0; axis < tensor.shape.rank(); ++axis) last += (tensor.shape[axis] - 1) * tensor.strides[axis];
  return last + 1;
}

}  // namespace weft::detail
