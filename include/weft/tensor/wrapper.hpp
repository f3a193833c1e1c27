#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/fields.hpp"
#include "weft/tensor/cast.hpp"
#include "weft/tensor/wrapped.hpp"

// Tensors that are made of other tensors. To autograd a wrapper is one tensor: unwrap() and wrap() are ops, each the
// other's derivative, and the ops that a rule runs between them are recorded as usual. So rules need no derivatives.
namespace weft {

/// A subclass has a `name` and a reflected struct `Parts<T>` of inner tensors and attributes. It may add `rule`,
/// `to_plain`, `from_plain`, `plain_results`, and `shape()` in Parts: see docs/wrappers.md.
template <class S>
concept WrapperSubclass = Reflected<typename S::template Parts<float>> && requires {
  { S::name } -> std::convertible_to<std::string_view>;
};

namespace detail {

template <class S, class T>
using PartsOf = typename S::template Parts<T>;

/// Whether field k of a subclass's Parts is a tensor of the wrapper's own element type.
template <class S, std::size_t k>
concept HoldsValues = TensorLike<FieldType<PartsOf<S, float>, k>> &&
    !std::same_as<FieldType<PartsOf<S, float>, k>, FieldType<PartsOf<S, double>, k>>;

template <class S, class T>
concept HasToPlain = requires(const PartsOf<S, T>& parts) {
  S::to_plain(parts);
};
template <class S, class T>
concept HasFromPlain = requires(const DynTensor<T>& plain) {
  S::from_plain(plain);
};

/// The Parts whose tensor fields are `replace(Position<k>, field)`, with the attributes of `parts`.
template <class To, class From, class Replace>
To map_parts(const From& parts, const Replace& replace) {
  return make_memberwise<To>([&]<std::size_t k>(Position<k> position) -> FieldType<To, k> {
    if constexpr (TensorLike<FieldType<To, k>>) {
      return replace(position, parts.*member_pointer<From, k>);
    } else {
      return parts.*member_pointer<From, k>;
    }
  });
}

/// Between the two ops below, a DynTensor may hold a wrapper. It goes nowhere else.
template <class T>
using Opaque = std::vector<DynTensor<T>>;

struct Unwrap;

/// Puts tensors in the places of a wrapper's values.
struct Wrap {
  static constexpr std::string_view name = "wrap";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;

  /// A hollow one, for the attributes and the other inner tensors.
  Ref<Body> like;

  template <class T>
  DynTensor<T> forward(const Opaque<T>& values) const {
    auto next = values.begin();
    return DynTensor<T>(map_inner(*like->wrapped, [&](const InnerTensor& inner) {
      return inner.holds_values ? detached(body(*next++)) : inner.body;
    }));
  }

  template <class T, class Inverse = Unwrap>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    Index k = 0;
    for (const DynTensor<T>& part : dispatch<Opaque<T>>(Inverse{like}, grad)) result.set(k++, part);
  }
};

struct Unwrap {
  static constexpr std::string_view name = "unwrap";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;

  Ref<Body> like;

  template <class T>
  Opaque<T> forward(const DynTensor<T>& x) const {
    Opaque<T> values;
    for (const InnerTensor& inner : body(x).wrapped->inner) {
      if (inner.holds_values && inner.body) values.push_back(DynTensor<T>(detached(*inner.body)));
    }
    return values;
  }

  template <class T>
  void backward(InputGrads& result, const Opaque<T>& grads) const {
    result.set(0, dispatch<DynTensor<T>>(Wrap{like}, grads));
  }
};

/// Goes to or from a wrapper whose gradient is plain, and hands that gradient straight through.
template <class To, class From>
struct Recode {
  static constexpr std::string_view name = "recode";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;

  /// Only called by forward, so it need not outlive the call.
  FunctionRef<Ref<Body>()> recoded;

  DynTensor<To> forward(const DynTensor<From>& /*x*/) const { return DynTensor<To>(recoded()); }
  void backward(InputGrads& result, const DynTensor<To>& grad) const { result.set(0, cast<From>(grad)); }
};

template <class To, class From, class L>
Ref<Body> recode(const Tensor<From, L>& x, FunctionRef<Ref<Body>()> recoded) {
  return handle(dispatch<DynTensor<To>>(Recode<To, From>{recoded}, DynTensor<From>(handle(x))));
}

inline Ref<Body> hollow_zeros(const Body& source) {
  constexpr std::uint64_t zero = 0;
  return hollow(source, &zero);
}

template <class T>
[[gnu::noinline]] Opaque<T> values_inside(const TensorBase& x) {
  const bool recorded = is_differentiating() && (x.requires_grad() || body(x).tangents);
  return dispatch<Opaque<T>>(Unwrap{recorded ? hollow_zeros(body(x)) : Ref<Body>()}, DynTensor<T>(handle(x)));
}

template <class T>
[[gnu::noinline]] Ref<Body> wrap_values(const Body& like, const Opaque<T>& values) {
  return handle(dispatch<DynTensor<T>>(Wrap{hollow_zeros(like)}, values));
}

template <class T, class S>
class WrappedParts final : public Wrapped {
 public:
  using Parts = PartsOf<S, T>;

  explicit WrappedParts(const Parts& given)
      : parts(
            map_parts<Parts>(given, [](auto, const auto& field) { return field.defined() ? field.detach() : field; })) {
    subclass = S::name;
    subclass_id = &detail::subclass_id<S>;
    plain_results = PlainResults<wrapper<S>>;
    dtype = dtype_of<T>;
    [&]<std::size_t... k>(std::index_sequence<k...>) {
      inner = Array<InnerTensor>((Index{TensorLike<FieldType<Parts, k>>} + ...));
      Index next = 0;
      (list<k>(next), ...);
    }
    (FieldPositions<Parts>{});
    if constexpr (requires { Shape(parts.shape()); }) {
      shape = parts.shape();
    } else {
      shape = AnyTensor(inner[0].body).shape();
    }
  }

  Ref<Wrapped> around(const Array<Ref<Body>>& bodies) const override {
    Index next = 0;
    const auto replace = [&]<class Field>(auto, const Field&) {
      const AnyTensor tensor(bodies[next++]);
      if (!tensor.defined()) return Field();
      if constexpr (PackedLayout<typename Field::layout_type>) {
        // A hollow tensor, or a gradient, need not lie as the field's type says.
        return to_layout<typename Field::layout_type>(tensor.as<typename Field::value_type, any_layout>());
      } else {
        return Field(handle(tensor));
      }
    };
    return Ref<Wrapped>(new WrappedParts(map_parts<Parts>(parts, replace)));
  }

  Ref<Body> to_plain() const override {
    if constexpr (HasToPlain<S, T>) {
      const BelowDoorway unrecorded(false);
      return handle(to_layout<any_layout>(S::to_plain(parts)));
    } else {
      fail(S::name, {"the subclass has no to_plain, so it has no plain value."});
    }
  }

  Ref<Body> from_plain([[maybe_unused]] const Ref<Body>& plain) const override {
    if constexpr (HasFromPlain<S, T>) {
      const BelowDoorway unrecorded(false);
      return wrapper_body(Ref<Wrapped>(new WrappedParts(S::from_plain(DynTensor<T>(plain)))));
    } else {
      fail(S::name, {"the subclass has no from_plain, so it cannot take the value of a plain tensor."});
    }
  }

  Ref<Body> add([[maybe_unused]] const TensorBase& a, [[maybe_unused]] const TensorBase* b) const override {
    if constexpr (Floating<T> && !PlainResults<wrapper<S>>) {
      Opaque<T> totals = values_inside<T>(a);
      const Opaque<T> terms = b != nullptr ? values_inside<T>(*b) : Opaque<T>();
      for (std::size_t k = 0; k < totals.size(); ++k) {
        AnyTensor total = totals[k];
        const LayoutKind layout = dense_kind(total.layout());
        if (b == nullptr)
          total = gradient_ops<T>()->to_layout(total, layout, dense_strides(layout, total.shape()), true);
        if (b != nullptr) gradient_ops<T>()->accumulate(total, terms[k], false);
        totals[k] = DynTensor<T>(handle(total));
      }
      return wrap_values<T>(body(a), totals);
    } else {
      fail(S::name, {"the wrapper is no gradient, so the engine cannot add it."});
    }
  }

  const Parts parts;

 private:
  template <std::size_t k>
  void list([[maybe_unused]] Index& next) {
    if constexpr (TensorLike<FieldType<Parts, k>>) {
      inner[next++] = {field_name<Parts, k>, handle(parts.*member_pointer<Parts, k>), HoldsValues<S, k>};
    }
  }
};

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
/// unless the subclass has `plain_results`.
template <class Subclass, template <class> class Parts, Element T>
Tensor<T, wrapper<Subclass>> wrap(const Parts<T>& parts) {
  detail::Ref<detail::Body> result = detail::unrecorded_wrapper<Subclass, T>(parts);
  if constexpr (Floating<T> && !detail::PlainResults<wrapper<Subclass>>) {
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
  constexpr bool differentiable = Floating<T> && !detail::PlainResults<wrapper<Subclass>>;
  detail::Opaque<T> values;
  if constexpr (differentiable) values = detail::values_inside<T>(x);
  auto next = values.begin();
  return detail::map_parts<Parts>(parts, [&]<std::size_t k, class Field>(detail::Position<k>, const Field& field) {
    if (!field.defined()) return field;
    const Field inner =
        differentiable && detail::HoldsValues<Subclass, k> ? Field(detail::handle(*next++)) : field.detach();
    detail::body(inner).base = detail::handle(x);  // so that a write to it counts as one to the wrapper
    return inner;
  });
}

namespace detail {

template <class S, class T>
Tensor<T, wrapper<S>> wrap_plain(const DynTensor<T>& x) {
  static_assert(HasFromPlain<S, T>, "weft: the subclass has no from_plain, so a plain tensor cannot become one.");
  if constexpr (!HasFromPlain<S, T>) {
    return {};
  } else if constexpr (PlainResults<wrapper<S>>) {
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
  } else if constexpr (PlainResults<wrapper<S>>) {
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
  } else if constexpr (detail::PlainResults<wrapper<Subclass>>) {
    return Tensor<U, wrapper<Subclass>>(detail::recode<U>(x, [&] { return detail::handle(converted()); }));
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
  if constexpr (detail::PlainResults<wrapper<Subclass>>) {
    return Tensor<T, wrapper<Subclass>>(detail::recode<T>(x, [&] { return detail::duplicate(detail::body(x)); }));
  } else {
    const auto copy = []<std::size_t k, class Field>(detail::Position<k>, const Field& field) -> Field {
      return field.defined() ? Field(clone(field)) : field;
    };
    return wrap<Subclass>(detail::map_parts<detail::PartsOf<Subclass, T>>(unwrap(x), copy));
  }
}

}  // namespace weft
