#pragma once

#include <cstddef>
#include <string_view>

#include "weft/tensor/elements.hpp"
#include "weft/tensor/modes.hpp"

// In-place writes are never recorded, so each one is checked here first.
namespace weft::detail {

inline bool has_live_tangent(const Body& body) { return modes.forward != nullptr && body.tangents; }

/// Throws unless `target` may be overwritten, and marks its storage as changed.
[[gnu::noinline]] inline void begin_write(std::string_view op, const Body& target) {
  const Body& base = target.base ? *target.base : target;
  if (modes.grad_enabled && (target.requires_grad || base.requires_grad)) {
    fail(op, {"cannot write in place to a tensor that requires grad, or to a view of one.\n"
              "Use the op that returns a new tensor, or write under NoGrad."});
  }
  if (has_live_tangent(target) || has_live_tangent(base)) {
    fail(op, {"cannot write in place to a tensor that jvp is following.\nUse the op that returns a new tensor."});
  }
  for (int axis = 0; axis < target.shape.rank(); ++axis) {
    if (target.strides[axis] == 0 && target.shape[axis] > 1 && target.shape.numel() != 0) {
      fail(op, {"cannot write to a tensor whose elements share memory along axis ", axis, ".\nclone() it first."});
    }
  }
  target.storage->bump_version();
}

/// Whether the spans of memory of two tensors meet.
[[gnu::noinline]] inline bool may_overlap(const Body& a, const Body& b) {
  const auto end = [](const Body& body) {
    Index last = 0;
    for (int axis = 0; axis < body.shape.rank(); ++axis) last += (body.shape[axis] - 1) * body.strides[axis];
    return body.data + (last + 1) * size_of(body.dtype);
  };
  return a.shape.numel() != 0 && b.shape.numel() != 0 && a.data < end(b) && b.data < end(a);
}

/// `source` broadcast to the shape of `target`, and copied first if writing to `target` would change it halfway.
[[gnu::noinline]] inline Ref<Body> source_for_write(std::string_view op, const Body& target, Body& source) {
  if ((modes.grad_enabled && source.requires_grad) || has_live_tangent(source)) {
    fail(op, {"'source' is being differentiated, and an in-place write would lose its derivative.\n"
              "Use the op that returns a new tensor, or detach() the source."});
  }
  const Strides strides = broadcast_strides(op, source.shape, source.strides, target.shape);
  const bool in_step = source.data == target.data && source.dtype == target.dtype &&
                       same_addresses(target.shape, strides, target.strides);
  if (in_step || !may_overlap(target, source)) return view_of(source, target.shape, strides, LayoutKind::strided);
  return source_for_write(op, target, *dense_copy(source, source.layout));
}

[[gnu::noinline]] inline void copy_in_place(const TensorBase& target, const TensorBase& source) {
  if (source.dtype() != target.dtype()) {
    fail("copy_", {"'source' holds ", source.dtype(), ", expected ", target.dtype(), ".\nUse cast first."});
  }
  const Ref<Body> from = source_for_write("copy_", body(target), body(source));
  begin_write("copy_", body(target));
  if (from->data != body(target).data) copy_elements(body(target), *from);
}

}  // namespace weft::detail
