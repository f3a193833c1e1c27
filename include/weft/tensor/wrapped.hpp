#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "weft/core/array.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/tensor/elements.hpp"

// What code that knows no types sees of a wrapper: a list of inner tensors, and ways to make another like it. The
// typed side is in wrapped_parts.hpp.
namespace weft::detail {

struct InnerTensor {
  std::string_view name;
  /// Never tied to a graph: that is the wrapper's part. Null if the field is undefined.
  Ref<Body> body;
  /// Whether its element type is the wrapper's. Those are the ones that are cast, differentiated and trained.
  bool holds_values = false;
};

class Wrapped : public Counted {
 public:
  /// The same subclass and attributes around other inner tensors, one for each of `inner`.
  virtual Ref<Wrapped> around(const Array<Ref<Body>>& bodies) const = 0;
  /// The subclass's to_plain and from_plain, unrecorded. They throw if it has none.
  virtual Ref<Body> to_plain() const = 0;
  virtual Ref<Body> from_plain(const Ref<Body>& plain) const = 0;
  /// For the engine: a + b, or a copy of `a` if `b` is null, on wrappers like this one. Recorded.
  virtual Ref<Body> add(const TensorBase& a, const TensorBase* b) const = 0;
  /// Exchanges inner tensors and attributes with one of the same subclass, element type and shape.
  virtual void exchange(Wrapped& other) noexcept = 0;
  /// The same inner tensors with the attributes that a gradient of this one has. Null if those are its own.
  virtual Ref<Wrapped> for_gradient() const = 0;
  /// `x`, which has this one's subclass, element type and shape, as the subclass's align leaves it. Recorded.
  virtual Ref<Body> align(const Ref<Body>& x) const = 0;
  /// The sum, or the `largest`, of a measure of the values here and of those that other ranks hold.
  virtual double across_ranks(double measure, bool largest) const = 0;
  /// The attributes, for printing.
  virtual std::string describe() const = 0;

  std::string_view subclass;
  /// Equal for wrappers of one subclass.
  const void* subclass_id = nullptr;
  /// Whether both its results and its gradient are plain.
  bool plain_results = false;
  /// Whether it has plain results and attributes, which are then part of how its value is stored.
  bool coded_by_attributes = false;
  /// Whether the subclass has an align, and an across_ranks.
  bool aligns = false, spread = false;
  /// Set by a rule that had to copy where the op promises a view. A write to it would be lost.
  bool stands_in_for_view = false;
  /// Set once from_plain has been seen to give inner tensors like these.
  bool takes_plain_values = false;
  DType dtype = DType::f32;
  Shape shape;
  Array<InnerTensor> inner;
};

/// A wrapper is on the CPU only if all of its inner tensors are, and on the meta device if any is.
inline Device device_of(const Wrapped& wrapped) {
  Device device;
  for (const InnerTensor& inner : wrapped.inner) {
    if (inner.body && (device.is_cpu() || is_meta(*inner.body))) device = device_of(*inner.body);
  }
  return device;
}

/// A wrapper has no elements of its own. Its empty storage counts versions.
[[gnu::noinline]] inline Ref<Body> wrapper_body(Ref<Wrapped> wrapped) {
  Ref<Body> body(new Body);
  body->storage = Ref(new Storage(nullptr, 0, device_of(*wrapped)));
  body->shape = wrapped->shape;
  body->strides = dense_strides(LayoutKind::contiguous, wrapped->shape);
  body->dtype = wrapped->dtype;
  body->layout = LayoutKind::wrapper;
  body->wrapped = std::move(wrapped);
  return body;
}

/// A wrapper like `wrapped`, with `replace(inner)` for each inner tensor that is defined.
[[gnu::noinline]] inline Ref<Body> map_inner(const Wrapped& wrapped,
                                             FunctionRef<Ref<Body>(const InnerTensor&)> replace) {
  const Array<Ref<Body>> bodies(wrapped.inner.size());
  for (Index k = 0; k < bodies.size(); ++k) {
    if (wrapped.inner[k].body) bodies[k] = replace(wrapped.inner[k]);
  }
  return wrapper_body(wrapped.around(bodies));
}

/// The attributes of `from` around the inner tensors of `to`.
[[gnu::noinline]] inline Ref<Wrapped> with_attributes(const Wrapped& to, const Wrapped& from) {
  const Array<Ref<Body>> bodies(to.inner.size());
  for (Index k = 0; k < bodies.size(); ++k) bodies[k] = to.inner[k].body;
  return from.around(bodies);
}

/// A copy with memory of its own, in the same layout unless that is strided, and with no tie to the graph.
[[gnu::noinline]] inline Ref<Body> duplicate(const Body& source) {
  if (source.wrapped)
    return map_inner(*source.wrapped, [](const InnerTensor& inner) { return duplicate(*inner.body); });
  if (source.layout == LayoutKind::strided) return dense_copy(source, LayoutKind::contiguous);
  Ref<Body> copy = allocate(source.dtype, source.shape, source.layout, source.strides, device_of(source));
  copy_elements(*copy, source);
  return copy;
}

enum class Like : bool { tensor, gradient };

/// A tensor like `source`, or like its gradient, whose values all repeat the one element at `value`, and so take no
/// memory.
[[gnu::noinline]] inline Ref<Body> hollow(const Body& source, const void* value, Like like = Like::gradient) {
  if (source.wrapped && !source.wrapped->plain_results) {
    const Ref<Wrapped> dual = like == Like::gradient ? source.wrapped->for_gradient() : Ref<Wrapped>();
    return map_inner(dual ? *dual : *source.wrapped, [&](const InnerTensor& inner) {
      return inner.holds_values ? hollow(*inner.body, value, like) : inner.body;
    });
  }
  const Ref<Body> element =
      allocate(source.dtype, {}, LayoutKind::contiguous, is_meta(source) ? Device() : device_of(source));
  fill_elements(*element, value);
  return view_of(*element, source.shape, Strides::filled(source.shape.rank(), 0), LayoutKind::strided);
}

inline Ref<Body> hollow_zeros(const Body& source, Like like) {
  constexpr std::uint64_t zero = 0;
  return hollow(source, &zero, like);
}

/// Whether the gradient of a tensor is a wrapper too.
inline bool has_wrapped_gradient(const Body& body) { return body.wrapped && !body.wrapped->plain_results; }

inline bool same_subclass(const Body& a, const Body& b) {
  return (a.wrapped ? a.wrapped->subclass_id : nullptr) == (b.wrapped ? b.wrapped->subclass_id : nullptr);
}

inline std::string_view subclass_name(const Body& body) {
  return body.wrapped ? body.wrapped->subclass : "a plain tensor";
}

}  // namespace weft::detail
