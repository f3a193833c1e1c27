#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "weft/tensor/elements.hpp"
#include "weft/tensor/modes.hpp"
#include "weft/tensor/placement.hpp"

// In-place writes are never recorded, so each one is checked here first.
namespace weft::detail {

inline bool has_live_tangent(const Body& body) { return modes.forward != nullptr && body.tangents; }

/// Whether an op on `body` would be recorded, for either mode.
inline bool is_differentiated(const Body& body) {
  return (modes.grad_enabled && body.requires_grad) || has_live_tangent(body);
}
/// The tensor may be undefined.
inline bool is_differentiated(const TensorBase& x) { return x.defined() && is_differentiated(*handle(x)); }

/// begin_write(), for a write that a compiled graph may put off: one by map_into().
[[gnu::noinline]] inline void begin_deferrable_write(std::string_view op, const Body& target) {
  const Body& base = target.base ? *target.base : target;
  if (modes.grad_enabled && (target.requires_grad || base.requires_grad)) {
    fail(op, {"cannot write in place to a tensor that requires grad, or to a view of one.\n"
              "Use the op that returns a new tensor, or write under NoGrad."});
  }
  if (has_live_tangent(target) || has_live_tangent(base)) {
    fail(op, {"cannot write in place to a tensor that jvp is following.\nUse the op that returns a new tensor."});
  }
  if (base.wrapped && base.wrapped->stands_in_for_view) {
    fail(op, {"this view of a ", base.wrapped->subclass, " had to be made as a copy, so the write would be lost.\n",
              "Write to the whole tensor, or to a clone() of the view."});
  }
  if (target.storage->stash) {
    fail(op, {"the tensor is a passing copy of another, or a view of that, so the write would be lost.\n",
              "Write to the whole original, or to a clone()."});
  }
  if (const int axis = repeating_axis(target); axis >= 0) {
    fail(op, {"cannot write to a tensor whose elements share memory along axis ", axis, ".\nclone() it first."});
  }
  target.storage->bump_version();
}

/// Throws unless `target` may be overwritten, and marks its storage as changed.
[[gnu::noinline]] inline void begin_write(std::string_view op, const Body& target) {
  announce_write(op, target);
  begin_deferrable_write(op, target);
}

/// Where two tensors start, as numbers that can be compared. Pending storages are not made to run.
inline std::pair<std::intptr_t, std::intptr_t> starts_of(const Body& a, const Body& b) {
  if (a.storage.get() == b.storage.get()) return {a.offset, b.offset};
  if (!a.storage->borrowed() && !b.storage->borrowed()) return {0, INTPTR_MAX / 2};
  return {reinterpret_cast<std::intptr_t>(a.address()), reinterpret_cast<std::intptr_t>(b.address())};
}

inline bool same_start(const Body& a, const Body& b) {
  const auto [first, second] = starts_of(a, b);
  return first == second;
}

/// Whether the spans of memory of two tensors meet.
[[gnu::noinline]] inline bool may_overlap(const Body& a, const Body& b) {
  if (is_meta(a) || is_meta(b) || a.shape.numel() == 0 || b.shape.numel() == 0) return false;
  const auto [first, second] = starts_of(a, b);
  return first < second + span_of(b) * size_of(b.dtype) && second < first + span_of(a) * size_of(a.dtype);
}

[[gnu::noinline]] inline void check_source(std::string_view op, const Body& source) {
  if (is_differentiated(source)) {
    fail(op, {"'source' is being differentiated, and an in-place write would lose its derivative.\n"
              "Use the op that returns a new tensor, or detach() the source."});
  }
}

/// `source` broadcast to the shape of `target`, and copied first if writing to `target` would change it halfway.
[[gnu::noinline]] inline Ref<Body> source_for_write(std::string_view op, const Body& target, Body& source) {
  check_source(op, source);
  if (!is_meta(target)) check_has_values(op, source, "'source'");
  const Strides strides = broadcast_strides(op, source.shape, source.strides, target.shape);
  const bool in_step = same_start(source, target) && source.dtype == target.dtype &&
                       same_addresses(target.shape, strides, target.strides);
  if (in_step || !may_overlap(target, source)) return view_of(source, target.shape, strides, LayoutKind::strided);
  return source_for_write(op, target, *dense_copy(source, source.layout));
}

/// Throws unless two wrappers of one subclass have the same inner tensors, with the same shapes.
[[gnu::noinline]] inline void check_same_inner(std::string_view op, const Wrapped& to, const Wrapped& from,
                                               bool values_only = false) {
  for (Index k = 0; k < to.inner.size(); ++k) {
    const Ref<Body>&a = to.inner[k].body, &b = from.inner[k].body;
    if ((!a && !b) || (values_only && !to.inner[k].holds_values)) continue;
    if (!a || !b) fail(op, {"only one of the wrappers has '", to.inner[k].name, "'."});
    check_shape(op, to.inner[k].name, b->shape, a->shape);
    if (a->wrapped) check_same_inner(op, *a->wrapped, *b->wrapped, values_only);
  }
}

/// What the wrapper `target` becomes once its elements are those of `from`, or null if no more changes. An inner tensor
/// that is only carried along is shared with results and gradients, so it is replaced and never written to.
[[gnu::noinline]] inline Ref<Wrapped> rest_of_write(std::string_view op, const Body& target, const Wrapped& from) {
  const Wrapped& to = *target.wrapped;
  if (to.plain_results) return to.coded_by_attributes ? with_attributes(to, from) : Ref<Wrapped>();
  const Array<Ref<Body>> bodies(to.inner.size());
  bool replaces = false;
  for (Index k = 0; k < bodies.size(); ++k) {
    const Ref<Body>&old = to.inner[k].body, &given = from.inner[k].body;
    bodies[k] = old;
    if (!old || to.inner[k].holds_values) continue;
    if (old->wrapped ? old->wrapped.get() == given->wrapped.get() : same_bits(*old, *given)) continue;
    if (target.base) {
      fail(op, {"the write would change '", to.inner[k].name, "' of a view, expected it to stay as its base has it."});
    }
    bodies[k] = placed_on(*given, device_of(*old), true);
    replaces = true;
  }
  return replaces ? to.around(bodies) : Ref<Wrapped>();
}

inline void copy_or_defer(const Body& target, const Ref<Body>& source) {
  struct Handle : TensorBase {
    explicit Handle(const Ref<Body>& body) : TensorBase(body) {}
  };
  const Handle from(source);
  const TensorBase* const input = &from;
  if (modes.recorder != nullptr && modes.recorder->defer_write(nullptr, nullptr, target, {&input, 1})) return;
  copy_elements(target, *source);
}

/// Overwrites `target` with `source`, which has its element type. A wrapper takes a wrapper of its own subclass inner
/// tensor by inner tensor, and any other tensor by its plain value.
[[gnu::noinline]] inline void overwrite(std::string_view op, Body& target, Body& source) {
  check_source(op, source);
  if (is_meta(target)) {
    broadcast_strides(op, source.shape, source.strides, target.shape);
    return begin_write(op, target);
  }
  check_has_values(op, source, "'source'");
  if (source.wrapped && (!same_subclass(target, source) || source.shape != target.shape)) {
    return overwrite(op, target, *source.wrapped->to_plain());
  }
  if (!target.wrapped) {
    const Ref<Body> from = source_for_write(op, target, source);
    begin_deferrable_write(op, target);
    if (!same_start(*from, target)) copy_or_defer(target, from);
    return;
  }
  Wrapped& wrapped = *target.wrapped;
  const Ref<Body> from =
      wrapped.align(source.wrapped ? detached(source) : wrapped.from_plain(source_for_write(op, target, source)));
  check_same_inner(op, wrapped, *from->wrapped);
  const Ref<Wrapped> next = rest_of_write(op, target, *from->wrapped);
  begin_write(op, target);
  for (Index k = 0; k < wrapped.inner.size(); ++k) {
    const InnerTensor& inner = wrapped.inner[k];
    if (inner.body && (inner.holds_values || wrapped.plain_results))
      overwrite(op, *inner.body, *from->wrapped->inner[k].body);
  }
  if (next) wrapped.exchange(*next);
}

[[gnu::noinline]] inline void copy_in_place(const TensorBase& target, const TensorBase& source) {
  if (source.dtype() != target.dtype()) {
    fail("copy_", {"'source' holds ", source.dtype(), ", expected ", target.dtype(), ".\nUse cast first."});
  }
  overwrite("copy_", body(target), body(source));
}

/// Sets every element to the one at `value`.
[[gnu::noinline]] inline void fill_in_place(Body& target, const void* value) {
  if (!target.wrapped) {
    begin_write("fill_", target);
    return fill_elements(target, value);
  }
  const Ref<Body> element = allocate(target.dtype, {}, LayoutKind::contiguous, device_of(target));
  fill_elements(*element, value);
  overwrite("fill_", target, *element);
}

}  // namespace weft::detail
