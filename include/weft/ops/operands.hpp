#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/core/mistakes.hpp"
#include "weft/tensor/op.hpp"

// Numbers that stand in for tensors.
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

/// `value` as a T, for floating T in the precision that T is computed in. An integer must fit.
template <class T, Scalar S>
Compute<T> scalar_as(std::string_view op, S value) {
  static_assert(Floating<T> || std::integral<S>,
                "weft: a floating number cannot be combined with an integer tensor. Convert it with cast<float>(x).");
  return element_from<Compute<T>>(op, value);
}

/// It is on the CPU, unless it is to stand `beside` tensors on a GPU.
template <class T>
[[gnu::noinline]] Tensor<T> scalar_tensor(Compute<T> value, Device beside = {}) {
  Tensor<T> result(allocate(dtype_of<T>, {}, LayoutKind::contiguous, beside.is_cuda() ? beside : Device()));
  const auto element = static_cast<T>(value);
  if (beside.is_cuda()) {
    fill_elements(body(result), &element);
  } else {
    *result.data() = element;
  }
  return result;
}

/// The device of the first tensor.
template <class First, class... Rest>
Device device_among([[maybe_unused]] const First& first, [[maybe_unused]] const Rest&... rest) {
  if constexpr (!TensorLike<First>) {
    return device_among(rest...);
  } else {
    return first.device();
  }
}

/// A tensor as it is, and a number as a tensor of Ts with no axes.
template <class T, class U, class L>
const Tensor<U, L>& as_tensor(std::string_view /*op*/, const Tensor<U, L>& x, Device /*beside*/ = {}) {
  return x;
}
template <class T, Scalar S>
Tensor<T> as_tensor(std::string_view op, S value, Device beside = {}) {
  return scalar_tensor<T>(scalar_as<T>(op, value), beside);
}

/// Throws if any element of `mask` is true: at once on the CPU, and on a GPU from the next synchronisation.
template <class L>
void refuse_any(std::string_view op, std::string_view message, const Tensor<bool, L>& mask) {
  if (mask.device().is_cuda()) {
    for_each_plain<bool>(mask, [&](const DynTensor<bool>& part) { refuse_any_on_gpu(op, message, part); });
  } else if (mask.device().is_cpu() && is_set_anywhere(sum(mask))) {
    fail(op, {message});
  }
}

}  // namespace weft::detail
