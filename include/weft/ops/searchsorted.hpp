#pragma once

#include <string_view>

#include "weft/core/order.hpp"
#include "weft/gpu/ordering.hpp"
#include "weft/ops/operands.hpp"

namespace weft {

struct SearchOptions {
  /// Whether a value goes after the elements that equal it.
  bool right = false;
};

namespace detail {

struct SearchSorted {
  static constexpr std::string_view name = "searchsorted";
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  bool right;

  template <class T>
  DynTensor<i64> forward(const DynTensor<T>& sorted, const DynTensor<T>& values) const {
    const DynTensor<T> rows = packed(sorted), wanted = packed(values);
    DynTensor<i64> result = fresh<i64>(values.shape());
    if (result.device().is_cuda())
      gpu::table<gpu::Ordering>().search_sorted(gpu_view(rows), gpu_view(wanted), gpu_view(result), right);
    if (!result.device().is_cpu()) return result;
    const Index length = sorted.size(-1), per_row = sorted.rank() == 1 ? values.numel() : values.size(-1);
    parallel_for(values.numel(), grain_for(64),
                 [&, all = rows.data(), in = wanted.data(), out = result.data()](Index begin, Index end) {
                   for (Index k = begin, row = begin / per_row; k < end; ++row) {
                     for (const Index stop = smaller((row + 1) * per_row, end); k < stop; ++k)
                       out[k] = insertion_place<T>(all + row * length, length, in[k], right);
                   }
                 });
    return result;
  }
};

}  // namespace detail

/// Where each of `values` would go in the last axis of `sorted`, which ascends. Any leading axes of `sorted` are also
/// those of `values`.
template <Numeric T, LayoutPolicy Layout, Element U, LayoutPolicy ValueLayout>
Tensor<i64, detail::StaticOr<contiguous, Layout, ValueLayout>> searchsorted(const Tensor<T, Layout>& sorted,
                                                                            const Tensor<U, ValueLayout>& values,
                                                                            const SearchOptions& options = {}) {
  const int leading = sorted.rank() - 1;
  if (leading < 0) detail::fail("searchsorted", {"'sorted' has no axes, expected at least one."});
  if (leading > 0 && sorted.shape().slice(0, leading) != values.shape().slice(0, values.rank() - 1)) {
    detail::fail("searchsorted", {"'values' has shape ", values.shape(), ", expected that of 'sorted', ",
                                  sorted.shape(), ", on all axes but the last."});
  }
  if constexpr (detail::require_same_elements<T, U>()) {
    return dispatch<Tensor<i64, detail::StaticOr<contiguous, Layout, ValueLayout>>>(detail::SearchSorted{options.right},
                                                                                    sorted, values);
  } else {
    return {};
  }
}

/// For each element of `x`, how many of the ascending `boundaries` lie below it.
auto bucketize(const TensorLike auto& x, const TensorLike auto& boundaries, const SearchOptions& options = {}) {
  if (boundaries.rank() != 1)
    detail::fail("bucketize", {"'boundaries' has shape ", boundaries.shape(), ", expected one axis."});
  return searchsorted(boundaries, x, options);
}

}  // namespace weft
