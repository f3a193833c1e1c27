#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/tensor/op.hpp"

// Checks on element types, and numbers that stand in for tensors.
namespace weft::detail {

template <class X>
concept TensorOrScalar = TensorLike<X> || Scalar<X>;

/// Tensors and numbers, with at least one tensor.
template <class... X>
concept Operands = (TensorOrScalar<X> && ...) && (TensorLike<X> || ...);

template <class First, class... Rest>
struct FirstElement : FirstElement<Rest...> {};
template <TensorLike First, class... Rest>
struct FirstElement<First, Rest...> {
  using type = typename First::value_type;
};
/// The element type of the first tensor.
template <class... X>
using ElementAmong = typename FirstElement<X...>::type;

template <class T, class... Others>
constexpr bool require_same_elements() {
  constexpr bool same = (std::same_as<T, Others> && ...);
  static_assert(same, "weft: the tensors hold different element types. Convert one with cast<T>(x).");
  return same;
}

template <class T>
constexpr bool require_floating() {
  static_assert(Floating<T>, "weft: this op needs floating elements. Convert the tensor with cast<float>(x).");
  return Floating<T>;
}

/// For an op that reads the elements of a tensor to find the size of its result.
template <class Layout>
constexpr bool require_one_size() {
  static_assert(!WrappedResults<Layout>,
                "weft: the result's size depends on this tensor's values, so it cannot be a wrapper. Use unwrap.");
  return !WrappedResults<Layout>;
}

/// `value` as a T, for floating T in the precision that T is computed in. An integer must fit.
template <class T, Scalar S>
Compute<T> scalar_as(std::string_view op, S value) {
  static_assert(Floating<T> || std::integral<S>,
                "weft: a floating number cannot be combined with an integer tensor. Convert it with cast<float>(x).");
  return element_from<Compute<T>>(op, value);
}

template <class T>
[[gnu::noinline]] Tensor<T> scalar_tensor(Compute<T> value) {
  Tensor<T> result(allocate(dtype_of<T>, {}, LayoutKind::contiguous));
  *result.data() = static_cast<T>(value);
  return result;
}

/// A tensor as it is, and a number as a tensor of Ts with no axes.
template <class T, class U, class L>
const Tensor<U, L>& as_tensor(std::string_view /*op*/, const Tensor<U, L>& x) {
  return x;
}
template <class T, Scalar S>
Tensor<T> as_tensor(std::string_view op, S value) {
  return scalar_tensor<T>(scalar_as<T>(op, value));
}

}  // namespace weft::detail
