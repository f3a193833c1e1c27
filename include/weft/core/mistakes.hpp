#pragma once

#include <concepts>
#include <type_traits>

#include "weft/core/element.hpp"
#include "weft/core/layout.hpp"

// The compile errors that many ops share, written to be short. weft.hpp includes this directly, since a compiler prints
// the chain of includes. Each assertion is on a plain bool, since a compiler explains a concept term by term. Each
// function gives false on a mistake, so that its caller can skip the code that would cause further errors.
namespace weft::detail {

template <class T, class... Others>
constexpr bool require_same_elements() {
  constexpr bool same = (std::same_as<T, Others> && ...);
  static_assert(same, "weft: the tensors hold different element types. Convert one with cast<T>(x).");
  return same;
}

template <class T>
constexpr bool require_floating() {
  constexpr bool floating = Floating<T>;
  static_assert(floating, "weft: this op needs floating elements. Convert the tensor with cast<float>(x).");
  return floating;
}

template <class T, class... Others>
constexpr bool require_arithmetic() {
  constexpr bool same = (std::same_as<T, Others> && ...), numbers = !same || Numeric<T>;
  static_assert(same, "weft: the tensors hold different element types. Convert one with cast<T>(x).");
  static_assert(numbers, "weft: a bool tensor has no arithmetic. Convert it with cast<float>(x).");
  return same && numbers;
}

template <class T>
constexpr bool require_true_division() {
  constexpr bool floating = Floating<T>;
  static_assert(floating, "weft: / needs floating elements. Use cast<float>(x), or floor_divide.");
  return floating;
}

template <class I, class Layout>
constexpr bool require_index() {
  constexpr bool holds_i64 = std::same_as<I, i64>, plain = !WrapperLayout<Layout>;
  static_assert(holds_i64, "weft: an index tensor holds int64_t. Convert it with cast<int64_t>(x).");
  static_assert(plain, "weft: an index tensor cannot be a wrapper. Use unwrap, or to_layout<contiguous>.");
  return holds_i64 && plain;
}

/// For an op that reads the elements of a tensor to find the size of its result.
template <class Layout>
constexpr bool require_one_size() {
  constexpr bool plain = !WrappedResults<Layout>;
  static_assert(plain,
                "weft: the result's size depends on this tensor's values, so it cannot be a wrapper. Use unwrap.");
  return plain;
}

/// For a type that traversal does not enter. M is named in the error, and makes it come once for all visitors.
template <class M, bool holds_no_tensors>
constexpr void require_module() {
  static_assert(holds_no_tensors,
                "weft: expected a module: a struct with WEFT_FIELDS or WEFT_MODULE, or a container of them. List the "
                "struct's members inside it, as in WEFT_FIELDS(Net, conv, head).");
}

/// The same for a member of a module.
template <class Member, bool holds_no_parameters>
constexpr void require_visible_parameters() {
  static_assert(holds_no_parameters,
                "weft: this member may hold parameters that traversal cannot see. Give its type WEFT_FIELDS.");
}

/// The element type to carry on with after mixing T and U, which the code that follows is likelier to accept.
template <class T, class U>
using LikelierElement = std::conditional_t<Floating<T> || !Floating<U>, T, U>;

}  // namespace weft::detail
