#pragma once

#include <string_view>

#include "weft/ops/broadcast.hpp"
#include "weft/ops/counted_positions.hpp"
#include "weft/ops/index_select.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/split.hpp"

// Copies that reverse, rotate or repeat elements.
namespace weft {
namespace detail {

struct Flip {
  static constexpr std::string_view name = "flip";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  /// The input's shape, with a 1 for each axis that is reversed.
  Shape unflipped;
  LayoutKind layout;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return DynTensor<T>(reversed(body(x)));
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(Flip{unflipped, grad.layout()}, grad));
  }

  [[gnu::noinline]] Ref<Body> reversed(Body& x) const {
    Strides strides = x.strides;
    Index offset = 0;
    for (int axis = 0; axis < x.shape.rank(); ++axis) {
      if (unflipped[axis] == x.shape[axis]) continue;
      offset += (x.shape[axis] - 1) * strides[axis];
      strides[axis] = -strides[axis];
    }
    return dense_copy(*view_of(x, x.shape, strides, LayoutKind::strided, offset), layout);
  }
};

/// A contiguous copy of `x` with `count` of it along `axis`: one after another, or with `each`, position by position.
template <class T, class L>
Tensor<T, L> repeated(std::string_view op, const Tensor<T, L>& x, int axis, Index count, bool each) {
  const Shape spread = x.shape().inserted(each ? axis + 1 : axis, count);
  if (count < 0) fail(op, {"got a count of ", count, ", expected 0 or more."});
  check_sizes(op, spread);
  const Tensor<T, L> copies =
      clone(Tensor<T, WrapperOr<strided, L>>(expand(unsqueeze(x, each ? axis + 1 : axis), spread)));
  return reshape(copies, x.shape().with(axis, x.size(axis) * count));
}

/// Each of `size` positions as often as `counts`, which may be one number for all, says.
template <class I>
DynTensor<I> repeated_positions(const DynTensor<I>& counts, Index size) {
  constexpr std::string_view op = "repeat_interleave";
  if (counts.rank() > 1 || counts.numel() != 1) check_shape(op, "counts", counts.shape(), {size});
  check_has_values(op, body(counts));
  const DynTensor<I> dense = packed(broadcast(op, counts, {size}));
  check_ids(op, "counts", body(packed(counts)), 0, (Index{1} << 59) / larger(size, 1));
  if (counts.device().is_cuda()) return DynTensor<I>(positions_counted_on_gpu(body(dense)));
  const I* const count = dense.data();
  Index total = 0;
  for (Index k = 0; k < size; ++k) total += count[k];
  const OnDevice beside(counts.device());
  DynTensor<I> positions = fresh<I>({total});
  I* next = positions.data();
  for (Index k = 0; k < size; ++k) {
    for (Index left = count[k]; left > 0; --left) *next++ = k;
  }
  return positions;
}

}  // namespace detail

/// A copy with `axes` reversed.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::DenseOf<Layout>> flip(const Tensor<T, Layout>& x, const Axes& axes) {
  const Shape unflipped = axes.empty() ? x.shape() : detail::reduced_shape("flip", x.shape(), axes, true).kept;
  return dispatch<Tensor<T, detail::DenseOf<Layout>>>(detail::Flip{unflipped, detail::kind(x)}, x);
}

/// A copy rotated by `shifts[k]` positions along each `axes[k]`. Without axes, the flattened tensor is rotated.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::DenseOf<Layout>> roll(const Tensor<T, Layout>& x, const Shape& shifts, const Axes& axes = {}) {
  if (shifts.rank() != (axes.empty() ? 1 : axes.rank())) {
    detail::fail("roll", {"'shifts' is ", shifts, ", expected one for each of 'axes', ", axes, "."});
  }
  const LayoutKind layout = axes.empty() ? LayoutKind::contiguous : detail::kind(x);
  auto result = detail::erased(x);
  if (axes.empty()) result = flatten(result);
  for (int k = 0; k < shifts.rank(); ++k) {
    const int axis = detail::existing_axis("roll", result.shape(), axes.empty() ? 0 : axes[k]);
    const Index size = result.size(axis), cut = size == 0 ? 0 : (size - shifts[k] % size) % size;
    const auto [head, tail] = split<2>(result, {cut, size - cut}, axis);
    result = detail::join(std::vector{tail, head}, axis, false, layout);
  }
  if (axes.empty()) result = detail::to_dense(reshape(result, x.shape()), detail::kind(x));
  return Tensor<T, detail::DenseOf<Layout>>(result);
}

/// A contiguous copy that holds `x` `counts[k]` times along axis k. Extra counts add leading axes.
template <Element T, LayoutPolicy Layout>
auto repeat(const Tensor<T, Layout>& x, const Shape& counts) {
  if (counts.rank() < x.rank()) {
    detail::fail("repeat", {"'counts' is ", counts, ", expected one for each axis of shape ", x.shape(), "."});
  }
  auto result = detail::erased(x);
  while (result.rank() < counts.rank()) result = unsqueeze(result, 0);
  bool copied = false;
  for (int axis = counts.rank() - 1; axis >= 0; --axis) {
    if (counts[axis] != 1) result = detail::repeated("repeat", result, axis, counts[axis], false);
    copied |= counts[axis] != 1;
  }
  if (!copied) result = clone(Tensor<T, detail::WrapperOr<strided, Layout>>(result));
  return Tensor<T, detail::StaticOr<contiguous, Layout>>(result);
}

/// repeat(), with 1s for the leading axes that `counts` leaves out.
auto tile(const TensorLike auto& x, Shape counts) {
  while (counts.rank() < x.rank()) counts = counts.inserted(0, 1);
  return repeat(x, counts);
}

/// A contiguous copy with each position along `axis` `count` times: 1, 2 becomes 1, 1, 2, 2.
template <Element T, LayoutPolicy Layout>
auto repeat_interleave(const Tensor<T, Layout>& x, Index count, Index axis) {
  const int along = detail::existing_axis("repeat_interleave", x.shape(), axis);
  return Tensor<T, detail::StaticOr<contiguous, Layout>>(
      detail::repeated("repeat_interleave", detail::erased(x), along, count, true));
}

/// The same with position k `counts[k]` times. Channels-last stays so. The host waits for `counts` on a GPU.
template <Element T, LayoutPolicy Layout, Element I, LayoutPolicy CountLayout>
Tensor<T, detail::DenseOf<Layout>> repeat_interleave(const Tensor<T, Layout>& x, const Tensor<I, CountLayout>& counts,
                                                     Index axis) {
  if constexpr (detail::require_index<I, CountLayout>()) {
    const int along = detail::existing_axis("repeat_interleave", x.shape(), axis);
    return index_select(x, along, detail::repeated_positions<I>(counts, x.size(along)));
  } else {
    return {};
  }
}

}  // namespace weft
