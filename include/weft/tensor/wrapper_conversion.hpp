#pragma once

#include <concepts>
#include <cstddef>

#include "weft/tensor/wrapper.hpp"

// to_layout, cast and clone for wrappers, which need no rule.
namespace weft {
namespace detail {

template <class S, class T>
Tensor<T, wrapper<S>> wrap_plain(const DynTensor<T>& x) {
  static_assert(HasFromPlain<S, T>, "weft: the subclass has no from_plain, so a plain tensor cannot become one.");
  if constexpr (!HasFromPlain<S, T>) {
    return {};
  } else if constexpr (PlainGradient<wrapper<S>>) {
    return Tensor<T, wrapper<S>>(recode<T>(x, [&] { return unrecorded_wrapper<S, T>(S::from_plain(x)); }));
  } else {
    return wrap<S>(S::from_plain(x));
  }
}

template <class T, class S>
DynTensor<T> plain_value(const Tensor<T, wrapper<S>>& x) {
  static_assert(HasToPlain<S, T>, "weft: the subclass has no to_plain, so it has no plain value. Use unwrap.");
  if constexpr (!HasToPlain<S, T>) {
    return {};
  } else if constexpr (PlainGradient<wrapper<S>>) {
    return DynTensor<T>(recode<T>(x, [&] { return body(x).wrapped->to_plain(); }));
  } else {
    return to_layout<any_layout>(S::to_plain(unwrap(x)));
  }
}

/// The wrapper with `convert(field)`, which gives Us, for each inner tensor that holds values.
template <class U, class T, class S, class Convert>
Tensor<U, wrapper<S>> map_values(const Tensor<T, wrapper<S>>& x, const Convert& convert) {
  using Parts = PartsOf<S, U>;
  return wrap<S>(map_parts<Parts>(unwrap(x), [&]<std::size_t k>(Position<k>, const auto& field) -> FieldType<Parts, k> {
    if constexpr (HoldsValues<S, k>) {
      if (!field.defined()) return {};
      return to_layout<typename FieldType<Parts, k>::layout_type>(convert(field));
    } else {
      return field;
    }
  }));
}

}  // namespace detail

/// Casts the inner tensors of the wrapper's own element type, and keeps the others and the attributes.
template <Element U, Element T, class Subclass>
Tensor<U, wrapper<Subclass>> cast(const Tensor<T, wrapper<Subclass>>& x) {
  const auto converted = [&] { return detail::map_values<U>(x, [](const auto& field) { return cast<U>(field); }); };
  if constexpr (std::same_as<U, T>) {
    return x;
  } else if constexpr (detail::PlainGradient<wrapper<Subclass>>) {
    // A write to the result changes all of its inner tensors, so it shares none with `x`.
    return Tensor<U, wrapper<Subclass>>(
        detail::recode<U>(x, [&] { return detail::duplicate(detail::body(converted())); }));
  } else {
    return converted();
  }
}

/// A subclass with `plain_results` stores floating values, so integers and bools come from its plain value.
template <Element U, Element T, class Subclass>
requires detail::PlainResults<wrapper<Subclass>> && Floating<T> &&
    (!Floating<U>)Tensor<U> cast(const Tensor<T, wrapper<Subclass>>& x) {
  return cast<U>(to_layout<contiguous>(x));
}

template <Element T, class Subclass>
Tensor<T, wrapper<Subclass>> clone(const Tensor<T, wrapper<Subclass>>& x) {
  if constexpr (detail::PlainGradient<wrapper<Subclass>>) {
    return Tensor<T, wrapper<Subclass>>(detail::recode<T>(x, [&] { return detail::duplicate(detail::body(x)); }));
  } else {
    const auto copy = []<std::size_t k, class Field>(detail::Position<k>, const Field& field) -> Field {
      return field.defined() ? Field(clone(field)) : field;
    };
    return wrap<Subclass>(detail::map_parts<detail::PartsOf<Subclass, T>>(unwrap(x), copy));
  }
}

}  // namespace weft
