#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "weft/ops/regroup.hpp"

// Views that reorder axes, or add and drop axes of size 1.
namespace weft {
namespace detail {

/// `axes` counted from the front, or an empty list if they are not each axis once.
constexpr Axes as_permutation(Axes axes) {
  bool seen[max_rank] = {};
  for (Index& axis : axes) {
    if (axis < 0) axis += axes.rank();
    if (axis < 0 || axis >= axes.rank() || std::exchange(seen[axis], true)) return {};
  }
  return axes;
}

[[gnu::noinline]] inline Regroup permuting(const Shape& shape, const Axes& axes) {
  const Axes order = as_permutation(axes);
  if (order.rank() != shape.rank() || axes.rank() != shape.rank()) {
    fail("permute", {"'axes' is ", axes, ", expected each of the ", shape.rank(), " axes of shape ", shape, " once."});
  }
  return {Regrouping::permutation(order), shape};
}

[[gnu::noinline]] inline Regroup transposing(const Shape& shape, Index first, Index second) {
  Axes order = memory_order(LayoutKind::contiguous, shape.rank());
  const int a = wrap_axis("transpose", first, shape.rank()), b = wrap_axis("transpose", second, shape.rank());
  if (a != b) std::swap(order[a], order[b]);
  return {Regrouping::permutation(order), shape};
}

[[gnu::noinline]] inline Regroup moving(const Shape& shape, Index from, Index to) {
  const int source = wrap_axis("movedim", from, shape.rank()), target = wrap_axis("movedim", to, shape.rank());
  const Axes order = memory_order(LayoutKind::contiguous, shape.rank());
  return {Regrouping::permutation(order.empty() ? order : order.erased(source).inserted(target, source)), shape};
}

[[gnu::noinline]] inline Regroup unsqueezing(const Shape& shape, Index axis) {
  Regrouping grouping = Regrouping::permutation(memory_order(LayoutKind::contiguous, shape.rank()));
  grouping.to = grouping.to.inserted(wrap_axis("unsqueeze", axis, shape.rank() + 1), 0);
  return {grouping, shape};
}

[[gnu::noinline]] inline Regroup squeezing(const Shape& shape, const Axes& axes) {
  bool listed[max_rank] = {};
  for (const Index axis : axes) listed[wrap_axis("squeeze", axis, shape.rank())] = true;
  Shape counts, sizes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool goes = shape[axis] == 1 && (listed[axis] || axes.empty());
    counts.push_back(goes ? 0 : 1);
    if (!goes) sizes.push_back(shape[axis]);
  }
  Regrouping grouping = Regrouping::permutation(memory_order(LayoutKind::contiguous, sizes.rank()));
  grouping.from = counts;
  return {grouping, sizes};
}

/// The layout of a view that stays contiguous if its source is.
template <class L>
using ContiguousOrView = std::conditional_t<std::same_as<L, contiguous>, contiguous, ViewOf<L>>;

}  // namespace detail

/// A view whose axis k is axis `axes[k]` of `x`. Its layout is worked out at compile time: `permute<0, 2, 3, 1>` of a
/// channels-last tensor is contiguous.
template <int first, int... rest, Element T, LayoutPolicy Layout>
auto permute(const Tensor<T, Layout>& x) {
  constexpr Axes order = detail::as_permutation({first, rest...});
  static_assert(!order.empty(), "weft::permute: list each axis once, as in permute<0, 2, 1>(x).");
  constexpr LayoutKind layout = detail::Regrouping::permutation(order).result_layout(detail::kind_of<Layout>);
  return dispatch<Tensor<T, detail::RegroupedLayout<Layout, layout>>>(detail::permuting(x.shape(), order), x);
}

/// The same for axes that are known only at run time.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::ViewOf<Layout>> permute(const Tensor<T, Layout>& x, const Axes& axes) {
  return dispatch<DynTensor<T>>(detail::permuting(x.shape(), axes), x);
}

/// A view with two axes swapped.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::ViewOf<Layout>> transpose(const Tensor<T, Layout>& x, Index first, Index second) {
  return dispatch<DynTensor<T>>(detail::transposing(x.shape(), first, second), x);
}

/// A view in which axis `from` has moved to position `to`.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::ViewOf<Layout>> movedim(const Tensor<T, Layout>& x, Index from, Index to) {
  return dispatch<DynTensor<T>>(detail::moving(x.shape(), from, to), x);
}

/// A view with a new axis of size 1 at position `axis`.
template <Element T, LayoutPolicy Layout>
auto unsqueeze(const Tensor<T, Layout>& x, Index axis) {
  return dispatch<Tensor<T, detail::ContiguousOrView<Layout>>>(detail::unsqueezing(x.shape(), axis), x);
}

/// A view without those of `axes` that have size 1, or without all that do.
template <Element T, LayoutPolicy Layout>
auto squeeze(const Tensor<T, Layout>& x, const Axes& axes = {}) {
  return dispatch<Tensor<T, detail::ContiguousOrView<Layout>>>(detail::squeezing(x.shape(), axes), x);
}

}  // namespace weft
