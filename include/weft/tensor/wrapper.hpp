#pragma once

#include <cstddef>
#include <utility>

#include "weft/tensor/wrapped_parts.hpp"

// Tensors that are made of other tensors. To autograd a wrapper is one tensor: unwrap() and wrap() are ops, each the
// other's derivative, and the ops that a rule runs between them are recorded as usual. So rules need no derivatives.
namespace weft {

namespace detail {

/// The wrapper whose inner tensor `view` is a view of, if any. A wrapper around `view` is a view of that one.
[[gnu::noinline]] inline Ref<Body> wrapper_behind(const Body& view) {
  Body* base = view.base.get();
  while (base != nullptr && !base->wrapped) base = base->base.get();
  while (base != nullptr && !base->requires_grad && base->base) base = base->base.get();
  return Ref<Body>::share(base);
}

template <class S, class T>
Ref<Body> unrecorded_wrapper(const PartsOf<S, T>& parts) {
  static_assert(WrapperSubclass<S>, "weft: a wrapper subclass needs a name, and a struct Parts<T> with WEFT_FIELDS.");
  return wrapper_body(Ref<Wrapped>(new WrappedParts<T, S>(parts)));
}

}  // namespace detail

/// The wrapper around `parts`, whose memory it shares. Gradients flow to the inner tensors of its own element type,
/// unless the subclass's gradient is plain.
template <class Subclass, template <class> class Parts, Element T>
Tensor<T, wrapper<Subclass>> wrap(const Parts<T>& parts) {
  detail::Ref<detail::Body> result = detail::unrecorded_wrapper<Subclass, T>(parts);
  if constexpr (Floating<T> && !detail::PlainGradient<wrapper<Subclass>>) {
    detail::Opaque<T> values;
    bool followed = false;
    detail::Ref<detail::Body> viewed;
    detail::map_parts<Parts<T>>(parts, [&]<std::size_t k>(detail::Position<k>, const auto& field) {
      if (detail::HoldsValues<Subclass, k> && field.defined()) {
        values.push_back(DynTensor<T>(detail::handle(field)));
        followed |= field.requires_grad() || detail::body(field).tangents;
        if (!viewed) viewed = detail::wrapper_behind(detail::body(field));
      }
      return field;
    });
    if (followed && is_differentiating()) result = detail::wrap_values<T>(*result, values);
    result->base = std::move(viewed);
  }
  return Tensor<T, wrapper<Subclass>>(std::move(result));
}

/// The inner tensors and attributes of `x`, sharing its memory. Those of an undefined wrapper are default-constructed.
template <Element T, class Subclass>
detail::PartsOf<Subclass, T> unwrap(const Tensor<T, wrapper<Subclass>>& x) {
  using Parts = detail::PartsOf<Subclass, T>;
  if (!x.defined()) return {};
  const Parts& parts = static_cast<const detail::WrappedParts<T, Subclass>&>(*detail::body(x).wrapped).parts;
  constexpr bool differentiable = Floating<T> && !detail::PlainGradient<wrapper<Subclass>>;
  detail::Opaque<T> values;
  if constexpr (differentiable) values = detail::values_inside<T>(x);
  auto next = values.begin();
  return detail::map_parts<Parts>(parts, [&]<std::size_t k, class Field>(detail::Position<k>, const Field& field) {
    if (!field.defined()) return field;
    Field inner = differentiable && detail::HoldsValues<Subclass, k> ? Field(detail::handle(*next++)) : field.detach();
    detail::body(inner).base = detail::handle(x);  // so that a write to it counts as one to the wrapper
    return inner;
  });
}

template <class S, class T>
detail::Ref<detail::Body> detail::aligned_with(const PartsOf<S, T>& like, const Ref<Body>& x) {
  return handle(wrap<S>(S::align(unwrap(Tensor<T, wrapper<S>>(x)), like)));
}

}  // namespace weft
