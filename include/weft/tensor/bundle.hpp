#pragma once

#include <concepts>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/tensor/tensor.hpp"

namespace weft::detail {

/// Reads tensors off a flat list in turn.
struct Cursor {
  const AnyTensor* next;
  const AnyTensor* end;
};

/// What an op takes or gives: a tensor, a tuple of tensors or a vector of them. The graph sees a flat list.
template <class X>
struct Bundle {
  static_assert(never<X>, "weft: expected a tensor, or a std::tuple or std::vector of tensors.");
};

template <class T, class L>
struct Bundle<Tensor<T, L>> {
  using Plain = Tensor<T, L>;
  using Gradient = Tensor<T, GradientOf<L>>;
  using Layout = L;
  template <class To>
  using In = Tensor<T, To>;
  static constexpr bool floating = Floating<T>;

  [[gnu::always_inline]] static void each(const Plain& x, auto&& f) { f(x); }
  [[gnu::noinline]] static Plain read(Cursor& cursor) { return Plain(body_in<L>(*cursor.next++)); }
};

template <TensorLike X>
requires(!std::same_as<X, Tensor<typename X::value_type, typename X::layout_type>>) struct Bundle<X>
    : Bundle<Tensor<typename X::value_type, typename X::layout_type>> {
};

/// Only for grad, so that it takes `parameters(module)`.
template <std::derived_from<AnyTensor> X>
struct Bundle<X> {
  using Plain = AnyTensor;
  using Gradient = AnyTensor;
  using Layout = any_layout;
  template <class To>
  using In = AnyTensor;
  static constexpr bool floating = true;

  static void each(const AnyTensor& x, auto&& f) { f(x); }
  static Plain read(Cursor& cursor) { return *cursor.next++; }
};

template <class X>
using BundleOf = Bundle<std::remove_cvref_t<X>>;

template <class... X>
struct Bundle<std::tuple<X...>> {
  using Plain = std::tuple<typename BundleOf<X>::Plain...>;
  using Gradient = std::tuple<typename BundleOf<X>::Gradient...>;
  template <class To>
  using In = std::tuple<typename BundleOf<X>::template In<To>...>;
  static constexpr bool floating = (BundleOf<X>::floating || ...);

  static void each(const std::tuple<X...>& items, auto&& f) {
    [&]<std::size_t... k>(std::index_sequence<k...>) { (BundleOf<X>::each(std::get<k>(items), f), ...); }
    (std::index_sequence_for<X...>{});
  }
  static Plain read(Cursor& cursor) { return Plain{BundleOf<X>::read(cursor)...}; }
};

/// A vector takes all that is left of a list, so it comes last.
template <class X>
struct Bundle<std::vector<X>> {
  using Plain = std::vector<typename Bundle<X>::Plain>;
  using Gradient = std::vector<typename Bundle<X>::Gradient>;
  using Layout = typename Bundle<X>::Layout;
  template <class To>
  using In = std::vector<typename Bundle<X>::template In<To>>;
  static constexpr bool floating = Bundle<X>::floating;

  static void each(const std::vector<X>& items, auto&& f) {
    for (const X& item : items) Bundle<X>::each(item, f);
  }
  static Plain read(Cursor& cursor) {
    Plain items;
    while (cursor.next != cursor.end) items.push_back(Bundle<X>::read(cursor));
    return items;
  }
};

template <class X>
Array<AnyTensor> flatten_bundle(const X& bundle) {
  Index count = 0;
  Bundle<X>::each(bundle, [&](const TensorBase&) { ++count; });
  Array<AnyTensor> list(std::exchange(count, 0));
  Bundle<X>::each(bundle, [&](const TensorBase& tensor) { list[count++] = tensor; });
  return list;
}

/// `count` tensors as an X, whose element types the caller vouches for.
template <class X>
typename Bundle<X>::Plain read_bundle(const AnyTensor* tensors, Index count) {
  Cursor cursor{tensors, tensors + count};
  return Bundle<X>::read(cursor);
}

/// The same tensors under other static layouts, which are checked.
template <class To, class From>
To retype(From&& from) {
  if constexpr (std::same_as<To, std::remove_cvref_t<From>>) {
    return std::forward<From>(from);
  } else if constexpr (TensorLike<To>) {
    static_assert(std::same_as<typename To::value_type, typename std::remove_cvref_t<From>::value_type>);
    return To(body_in<typename To::layout_type>(from));
  } else {
    static_assert(
        std::same_as<typename Bundle<To>::template In<strided>, typename BundleOf<From>::template In<strided>>);
    const Array<AnyTensor> list = flatten_bundle(from);
    return read_bundle<To>(list.begin(), list.size());
  }
}

}  // namespace weft::detail
