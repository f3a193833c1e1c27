#pragma once

#include <string_view>

#include "weft/cpu/search.hpp"
#include "weft/ops/extrema.hpp"
#include "weft/ops/gather.hpp"
#include "weft/ops/permute.hpp"

// Sorting is always stable, and puts NaN above every number.
namespace weft {
namespace detail {

struct Rank {
  static constexpr std::string_view name = "sort";

  int axis;
  Index count;
  bool descending;

  template <class T>
  DynTensor<i64> forward(const DynTensor<T>& x) const {
    if (x.rank() == 0) return fresh_zeros<i64>({});
    const DynTensor<T> rows = packed(movedim(x, axis, -1));
    const DynTensor<i64> order = fresh<i64>(rows.shape().with(x.rank() - 1, count));
    kernels::rank_rows(rows.data(), order.data(), rows.shape().product(0, x.rank() - 1), x.size(axis), count,
                       descending);
    return to_dense(movedim(order, -1, axis), LayoutKind::contiguous);
  }
};

template <class T, class L>
ValuesAndIndices<T, StaticOr<contiguous, L>> with_values(const Tensor<T, L>& x, Index axis,
                                                         const Tensor<i64, StaticOr<contiguous, L>>& indices) {
  return {to_layout_of(indices, gather_found(x, axis, indices)), indices};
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
  if (count < 0 || count > size) detail::fail("topk", {"'count' is ", count, ", expected 0 to ", size, "."});
  using Indices = Tensor<i64, detail::StaticOr<contiguous, Layout>>;
  return detail::with_values(x, axis, dispatch<Indices>(detail::Rank{along, count, largest}, x));
}

}  // namespace weft
