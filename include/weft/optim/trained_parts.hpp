#pragma once

#include <string_view>

#include "weft/nn/traversal.hpp"

// Training sees a parameter as its parts: a plain tensor is one, a wrapper with plain results is one that is read and
// written by its plain value, and any other wrapper has the parts of the inner tensors that hold its values.
namespace weft::detail {

using PartVisitor = FunctionRef<void(const Trail& trail, const Ref<Body>& part, const Ref<Body>& counterpart)>;

/// Calls `visit` with each part of `tensor`, and the same part of `other`, which may be null. Where the two are not of
/// one subclass, each counts as a single part.
[[gnu::noinline]] inline void for_each_part(const Ref<Body>& tensor, const Ref<Body>& other, PartVisitor visit,
                                            const Trail& trail = {}) {
  if (!has_wrapped_gradient(*tensor) || (other && !same_subclass(*tensor, *other))) return visit(trail, tensor, other);
  if (other && tensor->wrapped->for_gradient()) {
    fail(tensor->wrapped->subclass, {"a parameter is ", tensor->wrapped->describe(),
                                     ", expected one whose gradient lies as it does, to be updated part by part."});
  }
  const Ref<Body> none;
  for (Index k = 0; k < tensor->wrapped->inner.size(); ++k) {
    const InnerTensor& inner = tensor->wrapped->inner[k];
    if (!inner.holds_values || !inner.body) continue;
    for_each_part(inner.body, other ? other->wrapped->inner[k].body : none, visit, {&trail, inner.name});
  }
}

/// How many elements the parts of `parameter` hold on this rank.
inline Index trained_size(const Ref<Body>& parameter) {
  Index size = 0;
  for_each_part(parameter, {},
                [&](const Trail&, const Ref<Body>& part, const Ref<Body>&) { size += part->shape.numel(); });
  return size;
}

/// The elements of `part`, with no gap between them: itself if it can be, and otherwise a copy for write_back.
[[gnu::noinline]] inline Ref<Body> packed_values(std::string_view op, const Ref<Body>& part) {
  if (part->wrapped) return packed_values(op, part->wrapped->to_plain());
  if (is_meta(*part)) {
    fail(op, {"got a tensor on the ", part->storage->device(), " device, expected one with values."});
  }
  announce_write(op, *part);
  return part->layout == LayoutKind::strided ? dense_copy(*part, LayoutKind::contiguous) : part;
}

/// Throws now, while nothing has changed, if write_back would refuse `part`.
inline void check_write_back(std::string_view op, const Body& part, const Ref<Body>& values) {
  part.storage->check_writable();
  if (!part.wrapped || part.wrapped->takes_plain_values) return;
  check_same_inner(op, *part.wrapped, *part.wrapped->from_plain(values)->wrapped);
  part.wrapped->takes_plain_values = true;
}

/// Ends a change to the packed_values of `part`.
[[gnu::noinline]] inline void write_back(std::string_view op, Body& part, Body& values) {
  if (&part == &values) return part.storage->bump_version();
  const NoGrad unrecorded;
  overwrite(op, part, values);
}

}  // namespace weft::detail
