#pragma once

#include <string_view>

#include "weft/ops/compare.hpp"
#include "weft/ops/rounding.hpp"

// Questions about many elements at once. All but zero counts as true.
namespace weft {
namespace detail {

struct Any {
  static constexpr std::string_view name = "any";
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  ReducedShape reduced;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return reduce<kernels::MaxOf, T>(x, reduced);
  }
};

struct IsClose : PredicateRule {
  static constexpr std::string_view name = "isclose";
  double rtol, atol;

  auto forward(const auto& a, const auto& b) const {
    const auto distance = abs(a - b);
    return (a == b) | ((distance <= abs(b) * rtol + atol) & IsFinite::forward(distance));
  }
};

}  // namespace detail

/// Whether any element over `axes`, or over all of them, is true.
template <Element T, LayoutPolicy Layout>
auto any(const Tensor<T, Layout>& x, const Axes& axes = {}, bool keepdim = false) {
  const detail::Any op{detail::reduced_shape("any", x.shape(), axes, keepdim)};
  return dispatch<Tensor<bool, detail::StaticOr<contiguous, Layout>>>(op, cast<bool>(x));
}

template <Element T, LayoutPolicy Layout>
auto all(const Tensor<T, Layout>& x, const Axes& axes = {}, bool keepdim = false) {
  const detail::Any op{detail::reduced_shape("all", x.shape(), axes, keepdim)};
  return ~dispatch<Tensor<bool, detail::StaticOr<contiguous, Layout>>>(op, logical_not(x));
}

auto count_nonzero(const TensorLike auto& x, const Axes& axes = {}) { return sum(cast<bool>(x), axes); }

/// |a - b| <= atol + rtol * |b| for each element. NaN is close to nothing.
auto isclose(const TensorLike auto& a, const TensorLike auto& b, double rtol = 1e-5, double atol = 1e-8) {
  return detail::elementwise_floating(detail::IsClose{{}, rtol, atol}, a, b);
}

/// Whether isclose holds for every element.
bool allclose(const TensorLike auto& a, const TensorLike auto& b, double rtol = 1e-5, double atol = 1e-8) {
  return !detail::is_set_anywhere(any(~isclose(a, b, rtol, atol)));
}

/// Whether both have the same shape and elements, in whatever layouts.
template <Element T, LayoutPolicy A, LayoutPolicy B>
bool equal(const Tensor<T, A>& a, const Tensor<T, B>& b) {
  return a.shape() == b.shape() && !detail::is_set_anywhere(any(a != b));
}

}  // namespace weft
