#pragma once

#include <concepts>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "weft/nn/traversal.hpp"

namespace weft::detail {

/// A member that holds no tensor, as a To.
template <class To, class From>
To carry_over(const From& x) {
  if constexpr (std::same_as<To, From>) {
    static_assert(std::is_copy_constructible_v<To>,
                  "weft: this member cannot be copied. If it is a module, give its type WEFT_FIELDS.");
    return x;
  } else if constexpr (Scalar<To> && Scalar<From>) {
    return static_cast<To>(static_cast<Compute<To>>(static_cast<Compute<From>>(x)));
  } else if constexpr (std::is_constructible_v<To, const From&>) {
    return To(x);
  } else if constexpr (std::is_empty_v<To> && std::is_default_constructible_v<To>) {
    return To{};  // such as a lambda whose type belongs to the module
  } else if constexpr (requires(To list) {
                         list.insert(list.end(), carry_over<typename To::value_type>(*x.begin()));
                       }) {
    To list;
    for (const auto& item : x) list.insert(list.end(), carry_over<typename To::value_type>(item));
    return list;
  } else {
    static_assert(never<To>,
                  "weft: this member's type depends on the module's P, and it cannot be converted. Give its type "
                  "WEFT_FIELDS, or a converting constructor.");
    __builtin_unreachable();
  }
}

/// A To of the same structure as `x`, in which each defined tensor is `replace(tensor, type_identity<its new type>)`.
/// No constructor of the user's runs, and `x` is not changed.
template <class To, class From, class Replace>
To rebuild(From& x, Replace& replace) {
  using Source = std::remove_cv_t<From>;
  if constexpr (TensorHandle<Source>) {
    return x.defined() ? replace(x, std::type_identity<To>{}) : To();
  } else if constexpr (Reflected<Source>) {
    static_assert(field_count<To> == FieldPositions<Source>::size(), "weft: a module needs the same fields for any P.");
    return make_memberwise<To>(
        [&](auto k) { return rebuild<FieldType<To, k>>(x.*member_pointer<Source, k>, replace); });
  } else if constexpr (OptionalLike<Source>) {
    return x ? To(rebuild<std::remove_cv_t<typename To::value_type>>(*x, replace)) : To();
  } else if constexpr (OwningPointer<Source>) {
    using Pointee = std::remove_cv_t<typename To::element_type>;
    return x ? To(new Pointee(rebuild<Pointee>(*x, replace))) : To();
  } else if constexpr (TupleLike<Source>) {
    return [&]<std::size_t... k>(std::index_sequence<k...>) {
      static_assert(!(std::is_reference_v<std::tuple_element_t<k, To>> || ...),
                    "weft: a tuple of references cannot be cloned or cast. Use a tuple of the modules themselves.");
      using std::get;
      return To{rebuild<std::remove_cvref_t<std::tuple_element_t<k, To>>>(get<k>(x), replace)...};
    }
    (std::make_index_sequence<std::tuple_size_v<To>>{});
  } else if constexpr (MapLike<Source>) {
    To result;
    for (auto& [key, value] : x) result.emplace(key, rebuild<typename To::mapped_type>(value, replace));
    return result;
  } else if constexpr (ListLike<Source>) {
    To result;
    for (auto& item : x) result.insert(result.end(), rebuild<typename To::value_type>(item, replace));
    return result;
  } else {
    return carry_over<To>(x);
  }
}

}  // namespace weft::detail
