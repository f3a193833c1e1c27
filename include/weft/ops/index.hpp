#pragma once

#include <concepts>

#include "weft/ops/broadcast.hpp"
#include "weft/ops/counted_positions.hpp"
#include "weft/ops/index_select.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/slice.hpp"

// Indexing by a tensor of ids or a mask. Unlike integers and slices, these copy. The size of what a mask picks depends
// on its values, so the host waits for a mask on a GPU, and one on the meta device is refused.
namespace weft {
namespace detail {

/// The row-major positions at which `mask` is true.
template <std::same_as<bool> Flag>
[[gnu::noinline]] DynTensor<i64> true_positions(const DynTensor<Flag>& mask) {
  check_has_values("nonzero", body(mask));
  const DynTensor<Flag> flags = packed(mask);
  if (mask.device().is_cuda()) return DynTensor<i64>(positions_counted_on_gpu(body(flags)));
  const OnDevice beside(mask.device());
  const kernels::TrueFlags<Flag> found(flags.data(), flags.numel());
  DynTensor<i64> positions = fresh<i64>({found.total()});
  found.list(positions.data());
  return positions;
}

/// Row-major positions within `shape`, as a row of coordinates each.
[[gnu::noinline]] inline Tensor<i64> coordinates(const DynTensor<i64>& positions, const Shape& shape) {
  Tensor<i64> result(
      allocate(DType::i64, {positions.numel(), shape.rank()}, LayoutKind::contiguous, positions.device()));
  if (result.device().is_cuda()) {
    gpu::table<gpu::Indexing>().coordinates(gpu_view(positions), shape, gpu_view(result));
    return result;
  }
  const i64* const from = positions.data();
  i64* const to = result.data();
  parallel_for(shape.empty() ? 0 : positions.numel(), grain_for(16 * shape.rank()), [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      Index rest = from[k];
      for (int axis = shape.rank() - 1; axis > 0; rest /= shape[axis--])
        to[k * shape.rank() + axis] = rest % shape[axis];
      to[k * shape.rank()] = rest;
    }
  });
  return result;
}

template <class T, class L>
Tensor<T, WrapperOr<contiguous, L>> take_rows(const Tensor<T, L>& x, const DynTensor<i64>& ids) {
  return dispatch<Tensor<T>>(IndexSelect{{x.shape(), Slices::shape_for(x.shape(), 0, ids.shape())}}, x, ids);
}

}  // namespace detail

/// The coordinates of the elements that are not 0, in row-major order: (count, axes of `x`). It waits for a GPU.
template <Element T, LayoutPolicy Layout>
Tensor<i64> nonzero(const Tensor<T, Layout>& x) {
  if constexpr (detail::require_one_size<Layout>()) {
    return detail::coordinates(detail::true_positions(detail::erased(cast<bool>(x))), x.shape());
  } else {
    return {};
  }
}

/// `x[mask]`: the slices of `x` where `mask`, which has the shape of its leading axes, is true. Those axes become one.
template <Element T, LayoutPolicy Layout, LayoutPolicy MaskLayout>
Tensor<T, detail::WrapperOr<contiguous, Layout>> index(const Tensor<T, Layout>& x,
                                                       const Tensor<bool, MaskLayout>& mask) {
  const int axes = static_cast<int>(detail::smaller(mask.rank(), x.rank()));
  detail::check_shape("index", "mask", mask.shape(), x.shape().slice(0, axes));
  const Shape rows = x.shape().slice(axes, x.rank()).inserted(0, mask.numel());
  if constexpr (detail::require_one_size<MaskLayout>()) {
    return detail::take_rows(detail::erased(reshape(x, rows)), detail::true_positions(detail::erased(mask)));
  } else {
    return {};
  }
}

/// `x[ids]`: the slices at `ids` along axis 0, whose place the axes of `ids` take. Negative ids count from the end.
template <Element T, LayoutPolicy Layout, Numeric I, LayoutPolicy IdLayout>
Tensor<T, detail::WrapperOr<contiguous, Layout>> index(const Tensor<T, Layout>& x, const Tensor<I, IdLayout>& ids) {
  if constexpr (detail::require_index<I, IdLayout>()) {
    const Index rows = x.shape()[detail::existing_axis("index", x.shape(), 0)];
    const DynTensor<I> list = detail::checked_ids<I>("index", "ids", ids, -rows, rows);
    const auto from_front = [rows](auto id) { return where(id < 0, id + rows, id); };
    return detail::take_rows(detail::as_operand(x), detail::map<i64>(LayoutKind::contiguous, from_front, list));
  } else {
    return {};
  }
}

/// The elements of `x` where `mask` is true, in row-major order along one axis. The two broadcast.
template <Element T, LayoutPolicy Layout, LayoutPolicy MaskLayout>
auto masked_select(const Tensor<T, Layout>& x, const Tensor<bool, MaskLayout>& mask) {
  const Shape shape = detail::broadcast_shapes("masked_select", x.shape(), mask.shape());
  return index(detail::broadcast<T>("masked_select", x, shape), detail::broadcast<bool>("masked_select", mask, shape));
}

}  // namespace weft
