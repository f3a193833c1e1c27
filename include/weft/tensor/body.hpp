#pragma once

#include <cstddef>
#include <string_view>

#include "weft/core/element.hpp"
#include "weft/core/layout.hpp"
#include "weft/core/ref.hpp"
#include "weft/core/shape.hpp"
#include "weft/core/storage.hpp"

namespace weft::detail {

class Node;
struct Tangent;
class Wrapped;

/// Where a gradient goes: to one output of a node.
struct Edge {
  Ref<Node> node;
  int output = 0;
};

/// A leaf's hold on its gradient. Letting go breaks the cycle from a leaf, through a recorded gradient, back to the
/// leaf.
class LeafOwner : public Counted {};

/// What the handles of one tensor share. Its element type and layout never change.
struct Body : Counted {
  /// The element at index 0, 0..., on whichever device it is. Null on the meta device.
  std::byte* address() const {
    std::byte* const start = storage->data();
    return start != nullptr ? start + offset : nullptr;
  }

  /// address(), for the host to read or write.
  [[gnu::noinline]] std::byte* data() const {
    if (storage->device().is_cuda()) {
      fail("data", {"the tensor is on ", storage->device(),
                    ", expected one on the cpu.\nUse to(x, Device::cpu()), or device_data(x) for a kernel."});
    }
    if (storage->pinned()) gpu::installed<gpu::Memory>->wait_for_copies(storage->data());
    return address();
  }

  Ref<Storage> storage;
  /// In bytes, from the start of the storage.
  Index offset = 0;
  Shape shape;
  Strides strides;
  DType dtype = DType::f32;
  /// Said by whoever made the tensor, never guessed from the strides.
  LayoutKind layout = LayoutKind::contiguous;
  /// The inner tensors of a wrapper, which has no elements of its own.
  Ref<Wrapped> wrapped;

  bool requires_grad = false;
  Edge edge;
  Ref<LeafOwner> leaf_owner;
  /// For a view: the nearest tensor behind it that requires grad, or else the one that is no view.
  Claim<Body> base;
  /// Forward-mode derivatives, innermost jvp first.
  Ref<Tangent> tangents;
};

inline Device device_of(const Body& body) { return body.storage->device(); }
inline bool is_on_gpu(const Body& body) { return device_of(body).is_cuda(); }
inline bool is_meta(const Body& body) { return device_of(body).is_meta(); }

/// The bytes of its elements, without any gaps between them.
inline std::size_t bytes_in(const Body& body) {
  return static_cast<std::size_t>(body.shape.numel() * size_of(body.dtype));
}

/// Throws if `body` is on the meta device.
inline void check_has_values(std::string_view op, const Body& body, std::string_view name = "a tensor") {
  if (!is_meta(body)) return;
  fail(op, {name, " is on the meta device, expected one with values.\nUse to_empty or load_state_dict first."});
}

/// Uninitialised elements at `strides`, which have no gap.
[[gnu::noinline]] inline Ref<Body> allocate(DType dtype, const Shape& shape, LayoutKind layout, const Strides& strides,
                                            Device device = {}) {
  Ref<Body> body(new Body);
  body->storage = Ref(new Storage(static_cast<std::size_t>(shape.numel() * size_of(dtype)), device));
  body->shape = shape;
  body->strides = strides;
  body->dtype = dtype;
  body->layout = layout;
  return body;
}

/// Uninitialised elements: channels-last if `layout` is, else contiguous.
[[gnu::noinline]] inline Ref<Body> allocate(DType dtype, const Shape& shape, LayoutKind layout, Device device = {}) {
  check_sizes("empty", shape);
  return allocate(dtype, shape, dense_kind(layout), dense_strides(layout, shape), device);
}

/// The same elements, with no tie to the graph.
[[gnu::noinline]] inline Ref<Body> detached(const Body& source) {
  Ref<Body> body(new Body);
  body->storage = source.storage;
  body->offset = source.offset;
  body->shape = source.shape;
  body->strides = source.strides;
  body->dtype = source.dtype;
  body->layout = source.layout;
  body->wrapped = source.wrapped;
  return body;
}

/// A view that starts `offset` elements after `source` does. The caller has checked that it stays inside.
[[gnu::noinline]] inline Ref<Body> view_of(Body& source, const Shape& shape, const Strides& strides, LayoutKind layout,
                                           Index offset = 0) {
  Ref<Body> body = detached(source);
  if (shape.numel() != 0) body->offset += offset * size_of(source.dtype);
  body->shape = shape;
  body->strides = strides;
  body->layout = layout;
  body->base = source.requires_grad || !source.base ? Ref<Body>::share(&source) : source.base.ref();
  return body;
}

/// Elements of a packed tensor from `offset` on, as a contiguous one. Unlike a view, it holds up no conversion.
[[gnu::noinline]] inline Ref<Body> window(const Body& flat, Index offset, const Shape& shape) {
  Ref<Body> result = detached(flat);
  result->offset += offset * size_of(flat.dtype);
  result->shape = shape;
  result->strides = contiguous::strides(shape);
  result->layout = LayoutKind::contiguous;
  return result;
}

/// Whether the elements lie as they would in a dense tensor of `layout`, whatever the tensor is labelled.
inline bool lies_as(const Body& body, LayoutKind layout) {
  if (body.layout == layout) return true;
  return !body.wrapped && same_addresses(body.shape, body.strides, dense_strides(layout, body.shape));
}

/// An axis along which the elements share memory, as those of an expanded view do, or -1.
inline int repeating_axis(const Body& body) {
  for (int axis = 0; axis < body.shape.rank(); ++axis) {
    if (body.strides[axis] == 0 && body.shape[axis] > 1 && body.shape.numel() != 0) return axis;
  }
  return -1;
}

/// How the gradient of `body` lies once it is complete: as a user's own layout does, and otherwise densely.
inline LayoutKind gradient_layout(const Body& body) {
  return body.layout == LayoutKind::custom ? body.layout : dense_kind(body.layout);
}
inline Strides gradient_strides(const Body& body) {
  return body.layout == LayoutKind::custom ? body.strides : dense_strides(body.layout, body.shape);
}

/// Whether the one handle to `body` is the only way to reach its memory, so that it can be written or kept.
/// `ignored` owners of its storage do not count.
[[gnu::noinline]] inline bool is_exclusive(const Body& body, int ignored = 0) {
  const Storage& storage = *body.storage;
  const int owners = storage.use_count() - ignored;
  const bool alone = body.base ? body.base->use_count() == 1 && owners == 2 : owners == 1;
  return body.use_count() == 1 && alone && storage.owned() && body.layout != LayoutKind::strided &&
         storage.bytes() == bytes_in(body);
}

}  // namespace weft::detail
