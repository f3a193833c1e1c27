#pragma once

#include <string_view>

#include "weft/core/checks.hpp"
#include "weft/cpu/search.hpp"
#include "weft/gpu/ordering.hpp"
#include "weft/ops/extrema.hpp"
#include "weft/ops/gather.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/truth.hpp"

// Sorting is always stable, and puts NaN above every number.
namespace weft {
namespace detail {

struct Rank {
  static constexpr std::string_view name = "sort";
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  int axis;
  Index count;
  bool descending;

  template <class T>
  DynTensor<i64> forward(const DynTensor<T>& x) const {
    if (x.rank() == 0) return fresh_zeros<i64>({});
    const DynTensor<T> rows = packed(movedim(x, axis, -1));
    const DynTensor<i64> order = fresh<i64>(rows.shape().with(x.rank() - 1, count));
    if (x.device().is_cuda()) {
      gpu::table<gpu::Ordering>().rank_rows(gpu_view(rows), gpu_view(order), descending);
    } else if (!x.device().is_meta()) {
      kernels::rank_rows(rows.data(), order.data(), rows.shape().product(0, x.rank() - 1), x.size(axis), count,
                         descending);
    }
    return to_dense(movedim(order, -1, axis), LayoutKind::contiguous);
  }
};

template <class T, class L>
ValuesAndIndices<T, StaticOr<contiguous, L>> with_values(const Tensor<T, L>& x, Index axis,
                                                         const Tensor<i64, StaticOr<contiguous, L>>& indices) {
  return {to_layout_of(indices, gather_found(x, axis, indices)), indices};
}

/// The position of the largest, or smallest, element so far. NaN wins, and so does the last of equals.
template <bool largest>
struct RunningBest {
  static constexpr std::string_view name = largest ? "cummax" : "cummin";
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  int axis;

  template <class T>
  DynTensor<i64> forward(const DynTensor<T>& x) const {
    const DynTensor<T> values = packed(x);
    DynTensor<i64> result = fresh<i64>(x.shape());
    const AroundAxis sizes(x.shape(), axis, LayoutKind::contiguous);
    if (x.device().is_cuda())
      gpu::table<gpu::Ordering>().running_best(sizes, gpu_view(values), gpu_view(result), largest);
    if (!x.device().is_cpu()) return result;
    parallel_for(sizes.outer * sizes.inner, grain_for(4 * sizes.length),
                 [&, in = values.data(), out = result.data()](Index begin, Index end) {
                   for (Index line = begin; line < end; ++line) {
                     const Index first = line / sizes.inner * sizes.length * sizes.inner + line % sizes.inner;
                     for (Index k = 0, leader = 0; k < sizes.length; ++k) {
                       const Compute<T> value = in[first + k * sizes.inner], best = in[first + leader * sizes.inner];
                       if (value != value || (largest ? value >= best : value <= best)) leader = k;
                       out[first + k * sizes.inner] = leader;
                     }
                   }
                 });
    return result;
  }
};

template <bool largest, class T, class L>
auto running_best(const Tensor<T, L>& x, Index axis) {
  const RunningBest<largest> op{wrap_axis(RunningBest<largest>::name, axis, x.rank())};
  return with_values(x, axis, dispatch<Tensor<i64, StaticOr<contiguous, L>>>(op, x));
}

}  // namespace detail

/// The indices that would sort `x` along `axis`.
template <Element T, LayoutPolicy Layout>
auto argsort(const Tensor<T, Layout>& x, Index axis = -1, bool descending = false) {
  const int along = detail::wrap_axis("sort", axis, x.rank());
  return dispatch<Tensor<i64, detail::StaticOr<contiguous, Layout>>>(
      detail::Rank{along, x.rank() == 0 ? 1 : x.size(along), descending}, x);
}

/// `const auto [values, indices] = sort(x);`
template <Element T, LayoutPolicy Layout>
auto sort(const Tensor<T, Layout>& x, Index axis = -1, bool descending = false) {
  return detail::with_values(x, axis, argsort(x, axis, descending));
}

/// The `count` largest, or smallest, elements along `axis` in order, and their indices.
template <Element T, LayoutPolicy Layout>
auto topk(const Tensor<T, Layout>& x, Index count, Index axis = -1, bool largest = true) {
  const int along = detail::wrap_axis("topk", axis, x.rank());
  const Index size = x.rank() == 0 ? 1 : x.size(along);
  detail::check_between("topk", "count", count, 0, size);
  using Indices = Tensor<i64, detail::StaticOr<contiguous, Layout>>;
  return detail::with_values(x, axis, dispatch<Indices>(detail::Rank{along, count, largest}, x));
}

/// The middle elements along `axis`, the lower where there are two, and their indices. NaN wins.
template <Element T, LayoutPolicy Layout>
ValuesAndIndices<T, detail::StaticOr<contiguous, Layout>> median(const Tensor<T, Layout>& x, Index axis,
                                                                 bool keepdim = false) {
  const detail::ReducedShape reduced = detail::reduced_shape("median", x.shape(), {axis}, keepdim);
  if (reduced.count == 0)
    detail::fail("median", {"'x' has shape ", x.shape(), ", expected at least one element to choose from."});
  auto order = detail::erased(argsort(x, axis));
  if (x.rank() > 0) order = narrow(order, axis, (reduced.count - 1) / 2, 1);
  const auto indices = where(any(isnan(x), {axis}, true), argmax(x, axis, true), order);
  using Indices = Tensor<i64, detail::StaticOr<contiguous, Layout>>;
  return {reshape(detail::gather_found(x, axis, indices), reduced.result), Indices(reshape(indices, reduced.result))};
}

/// The largest element so far along `axis`, and its index: of equal ones, the last.
auto cummax(const TensorLike auto& x, Index axis) { return detail::running_best<true>(x, axis); }
auto cummin(const TensorLike auto& x, Index axis) { return detail::running_best<false>(x, axis); }

}  // namespace weft
