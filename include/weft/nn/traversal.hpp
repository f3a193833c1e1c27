#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "weft/core/fields.hpp"
#include "weft/core/mistakes.hpp"
#include "weft/tensor/parameter.hpp"

// One walk over a module and all that it holds. Containers are known by what they can do, so that their headers need
// not be included.
namespace weft::detail {

template <class X>
concept TensorHandle = std::derived_from<X, TensorBase>;

template <class X>
concept ParameterHandle = std::convertible_to<const X&, AnyParameter>;

template <class X>
concept HasIdentity = requires(const X& x) {
  identity_of(x);
};

template <class X>
concept OptionalLike = requires(X& x) {
  typename X::value_type;
  x.has_value();
  *x;
};

/// std::unique_ptr or std::shared_ptr.
template <class X>
concept OwningPointer = requires(X& x) {
  typename X::element_type;
  x.get();
  *x;
};

template <class X>
concept TupleLike = requires {
  std::tuple_size<std::remove_cv_t<X>>::value;
};

template <class X>
concept MapLike = requires(X& x) {
  typename X::mapped_type;
  x.begin();
};

/// A vector or the like, unless it holds numbers or itself, as a string or a path does.
template <class X>
concept ListLike = !MapLike<X> && !TupleLike<X> && std::is_class_v<typename X::value_type> &&
                   !std::same_as<typename X::value_type, std::remove_cv_t<X>> && requires(X & x) {
  x.begin();
  x.end();
};

template <class X>
concept Traversable =
    TensorHandle<X> || Reflected<X> || OptionalLike<X> || OwningPointer<X> || TupleLike<X> || MapLike<X> || ListLike<X>;

/// Whatever holds a Parameter can be moved but not copied.
template <class X>
concept MoveOnly = std::is_move_constructible_v<X> && !std::is_copy_constructible_v<X>;

template <class X>
concept InheritsFields = requires {
  typename X::hana_accessors_impl;
};

template <class X>
concept MayHideParameters =
    !Traversable<X> && (MoveOnly<std::remove_cv_t<X>> || std::is_abstract_v<X> || InheritsFields<X>);

/// An item of a list that names its fields as if they belonged to the list's owner, with a suffix to tell the items
/// apart: "lstm.weight_ih_l0" in place of "lstm.weights.0.weight_ih".
template <class X>
concept SuffixedItem = Reflected<X> && requires(const X& x) {
  std::string_view(x.weft_suffix);
};

/// Where the walk is: a list on the stack, spelled out only for those who ask.
struct Trail {
  const Trail* parent = nullptr;
  std::string_view key;
  /// Stands in for the key, in a list.
  Index position = -1;
};

/// "blocks.0.norm.weight".
[[gnu::noinline]] inline std::string to_string(const Trail& trail) {
  if (trail.parent == nullptr) return {};
  std::string name = to_string(*trail.parent);
  if (trail.parent->parent != nullptr) name += '.';
  return trail.position < 0 ? name.append(trail.key) : name.append(concat({trail.position}));
}

/// Calls `visitor.tensor(trail, x)` for every defined tensor, under each of its names, and `visitor.enter(x)` and
/// `visitor.leave(x)`, if it has them, around all that it meets.
template <class X, class Visitor>
void walk(X& x, const Trail& trail, Visitor& visitor) {
  if constexpr (requires { visitor.enter(x); }) visitor.enter(x);
  if constexpr (std::same_as<const X, const AnyParameter>) {
    if (!x.defined()) return;
    AnyParameter current(identity_of(x));  // a list of parameters may be older than a cast
    visitor.tensor(trail, static_cast<X&>(current));
  } else if constexpr (TensorHandle<X>) {
    if (x.defined()) visitor.tensor(trail, x);
  } else if constexpr (SuffixedItem<X>) {
    const Trail* owner = &trail;
    for (int up = 0; up < 2 && owner->parent != nullptr; ++up) owner = owner->parent;
    for_each_field(x, [&](std::string_view name, auto& field) {
      walk(field, {owner, concat({name, x.weft_suffix})}, visitor);
    });
  } else if constexpr (Reflected<X>) {
    for_each_field(x, [&](std::string_view name, auto& field) { walk(field, {&trail, name}, visitor); });
  } else if constexpr (OptionalLike<X> || OwningPointer<X>) {
    if (x) walk(*x, trail, visitor);
  } else if constexpr (TupleLike<X>) {
    [&]<std::size_t... k>(std::index_sequence<k...>) {
      using std::get;
      (walk(get<k>(x), {&trail, {}, Index{k}}, visitor), ...);
    }
    (std::make_index_sequence<std::tuple_size_v<std::remove_cv_t<X>>>{});
  } else if constexpr (MapLike<X>) {
    if constexpr (std::is_class_v<typename X::mapped_type>) {
      for (auto& [key, value] : x) walk(value, {&trail, concat({key})}, visitor);
    }
  } else if constexpr (ListLike<X>) {
    Index position = 0;
    for (auto& item : x) walk(item, {&trail, {}, position++}, visitor);
  } else {
    require_visible_parameters<std::remove_cv_t<X>, !MayHideParameters<X>>();
  }
  if constexpr (requires { visitor.leave(x); }) visitor.leave(x);
}

/// The first type that the walk would refuse among X, its fields, their items and so on, or void. Found ahead of the
/// walk, it is reported without a frame for each level of the model. `depth` is for a type that holds itself.
template <class X, int depth = 8>
struct Refused {
  using type = std::conditional_t<MayHideParameters<X>, std::remove_cv_t<X>, void>;
};

template <class... X>
struct FirstNotVoid : std::type_identity<void> {};
template <class X, class... Rest>
struct FirstNotVoid<X, Rest...> : std::conditional_t<std::is_void_v<X>, FirstNotVoid<Rest...>, std::type_identity<X>> {
};

template <class X, int depth>
concept SearchedByField = (depth > 0) && Reflected<X> && !TensorHandle<X>;
template <class X, int depth>
concept SearchedByItem = (depth > 0) && ListLike<X> && !Reflected<X> && !TensorHandle<X> && !OptionalLike<X> &&
                         !OwningPointer<X>;

template <class X, int depth>
requires SearchedByField<X, depth>
struct Refused<X, depth> {
  using S = std::remove_cv_t<X>;
  template <std::size_t k>
  using Field = std::remove_reference_t<decltype(std::declval<X&>().*member_pointer<S, k>)>;
  template <std::size_t... k>
  static FirstNotVoid<
      std::conditional_t<lists_in_order<S, k...>() && lists_every_member<S, FieldType<S, k>...>(), void, S>,
      typename Refused<Field<k>, depth - 1>::type...>
      search(std::index_sequence<k...>);

  using type = typename decltype(search(std::make_index_sequence<field_count<S>>{}))::type;
};

template <class X, int depth>
requires SearchedByItem<X, depth>
struct Refused<X, depth> : Refused<std::remove_reference_t<decltype(*std::declval<X&>().begin())>, depth - 1> {
};

template <class M, class Visitor>
void walk_module(M& module, Visitor&& visitor) {
  using Fault = typename Refused<M>::type;
  if constexpr (!Traversable<M>) {
    require_module<std::remove_cv_t<M>, std::is_class_v<M> && std::is_trivially_copyable_v<M>>();
  } else if constexpr (std::is_void_v<Fault>) {
    walk(module, {}, visitor);
  } else if constexpr (Reflected<Fault>) {
    checked_positions<Fault>(std::make_index_sequence<field_count<Fault>>{});
  } else {
    require_visible_parameters<Fault, false>();
  }
}

template <class F>
struct TensorVisitor {
  F tensor;
};

/// Calls `f(trail, tensor)` for every defined tensor, with its own type, under each of its names.
template <class M, class F>
void walk_tensors(M& module, const F& f) {
  walk_module(module, TensorVisitor<const F&>{f});
}

/// Calls `f(T{})` with the element type of `parameter`. Only for an AnyParameter does that compile every type.
template <class X, class F>
void visit_element_of(const X& parameter, const F& f) {
  if constexpr (TensorLike<X>) {
    f(typename X::value_type{});
  } else {
    visit_floating(parameter.dtype(), f);
  }
}

}  // namespace weft::detail
