#pragma once

#include <concepts>
#include <type_traits>

#include "weft/nn/traversal.hpp"

// From Model<P> to Model<Q>, for types alone. A Change says what becomes of an element type and of a layout. Only the
// outermost type is worked out here: below it, each field becomes what Model<Q> declares it to be.
namespace weft::detail {

template <class U>
struct ToElement {
  template <class T>
  using Element = U;
  template <class L>
  using Layout = L;
};

template <class To>
struct ToLayoutPolicy {
  template <class T>
  using Element = T;
  template <class L>
  using Layout = To;
};

template <class X, class Change>
struct Rebind {
  using type = X;
};
template <class X, class Change>
using Rebound = typename Rebind<X, Change>::type;

/// The first argument of a module: its P, or else a type like any other.
template <class P, class Change>
struct RebindFirst : Rebind<P, Change> {};
template <Floating T, class L, class Change>
struct RebindFirst<Params<T, L>, Change> {
  using Element = typename Change::template Element<T>;
  using Layout = typename Change::template Layout<L>;
  using type = std::conditional_t<std::same_as<Layout, contiguous>, Element, Params<Element, Layout>>;
};
template <Floating T, class Change>
struct RebindFirst<T, Change> : RebindFirst<Params<T>, Change> {};

template <class X, class First, class Change>
using ReboundFirst = typename std::conditional_t<Reflected<X> || HasIdentity<X>, RebindFirst<First, Change>,
                                                 Rebind<First, Change>>::type;

template <class X, class Change>
struct RebindArguments {
  using type = X;
};

template <template <class...> class M, class First, class... Rest, class Change>
struct RebindArguments<M<First, Rest...>, Change> {
  using X = M<First, Rest...>;

  template <class Value, class Order, class... Others>
  static auto map() {
    return std::type_identity<M<First, Rebound<Value, Change>, Order>>{};
  }

  // A container's allocator or deleter is for the old type, so it goes back to its default.
  static auto choose() {
    if constexpr (Reflected<X> || TupleLike<X> || HasIdentity<X>) {
      return std::type_identity<M<ReboundFirst<X, First, Change>, Rebound<Rest, Change>...>>{};
    } else if constexpr (std::same_as<First, Rebound<First, Change>> &&
                         (std::same_as<Rest, Rebound<Rest, Change>> && ...)) {
      return std::type_identity<X>{};
    } else if constexpr (MapLike<X>) {
      return map<Rest...>();
    } else {
      return std::type_identity<M<Rebound<First, Change>>>{};
    }
  }
  using type = typename decltype(choose())::type;
};

template <template <class, auto...> class M, class First, auto value, auto... values, class Change>
struct RebindArguments<M<First, value, values...>, Change> {
  using type = M<ReboundFirst<M<First, value, values...>, First, Change>, value, values...>;
};

template <template <class, class, auto...> class M, class First, class Second, auto value, auto... values, class Change>
struct RebindArguments<M<First, Second, value, values...>, Change> {
  using type =
      M<ReboundFirst<M<First, Second, value, values...>, First, Change>, Rebound<Second, Change>, value, values...>;
};

template <Traversable X, class Change>
struct Rebind<X, Change> : RebindArguments<X, Change> {};

template <Traversable X, class Change>
requires std::is_const_v<X>
struct Rebind<X, Change> {
  using type = const Rebound<std::remove_const_t<X>, Change>;
};

template <Floating T, LayoutPolicy L, class Change>
struct Rebind<Tensor<T, L>, Change> {
  using type = Tensor<typename Change::template Element<T>, typename Change::template Layout<L>>;
};

}  // namespace weft::detail
