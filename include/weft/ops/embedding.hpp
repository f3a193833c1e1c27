#pragma once

#include <optional>
#include <string_view>

#include "weft/ops/index_select.hpp"

namespace weft {

struct EmbeddingOptions {
  /// A row that gets no gradient. A negative one counts from the end.
  std::optional<Index> padding_idx = {};
};

namespace detail {

struct Embedding : IndexSelect {
  static constexpr std::string_view name = "embedding";

  /// The padding row is read like any other, and skipped only on the way back.
  template <class T>
  DynTensor<T> forward(const DynTensor<T>& weight, const DynTensor<i64>& ids) const {
    IndexSelect every_row{slices};
    every_row.slices.skipped = -1;
    return every_row.forward(weight, ids);
  }
};

[[gnu::noinline]] inline Embedding checked_embedding(const TensorBase& ids, const Shape& weight,
                                                     const EmbeddingOptions& options) {
  if (weight.rank() != 2) fail("embedding", {"'weight' has shape ", weight, ", expected [rows, features]."});
  Slices slices{weight, Slices::shape_for(weight, 0, ids.shape())};
  if (options.padding_idx) {
    const Index row = *options.padding_idx;
    if (row < -weight[0] || row >= weight[0]) {
      fail("embedding", {"'padding_idx' is ", row, ", expected one of the ", weight[0], " rows of 'weight'."});
    }
    slices.skipped = row < 0 ? row + weight[0] : row;
  }
  return {{slices}};
}

/// How many classes one_hot gives `ids`, which are dense.
[[gnu::noinline]] inline Index checked_class_count(const Body& ids, Index num_classes) {
  const Index count = ids.shape.numel();
  if (num_classes < -1 || (num_classes == -1 && count == 0)) {
    fail("one_hot", {"'num_classes' is ", num_classes, ", expected a count, or -1 if there are any 'ids'."});
  }
  if (num_classes == -1) {
    check_has_values("one_hot", ids);
    const Index most = is_on_gpu(ids) ? gpu::table<gpu::Indexing>().largest_id(gpu_view(ids))
                                      : kernels::IdRange(reinterpret_cast<const i64*>(ids.data()), count).most;
    num_classes = larger(smaller(most, INT64_MAX - 1) + 1, 0);
  }
  check_ids("one_hot", "ids", ids, 0, num_classes);
  return num_classes;
}

}  // namespace detail

/// The rows of `weight` (rows, features) that `ids` name: ids of shape (...) give (..., features).
template <Element I, LayoutPolicy IdLayout, Element T, LayoutPolicy Layout>
Tensor<T, detail::WrapperOr<contiguous, Layout>> embedding(const Tensor<I, IdLayout>& ids,
                                                           const Tensor<T, Layout>& weight,
                                                           const EmbeddingOptions& options = {}) {
  if constexpr (detail::require_index<I, IdLayout>()) {
    const detail::Embedding op = detail::checked_embedding(ids, weight.shape(), options);
    return dispatch<Tensor<T>>(op, weight, detail::checked_ids<I>("embedding", "ids", ids, 0, weight.size(0)));
  } else {
    return {};
  }
}

/// Ids of shape (...) give (..., num_classes), with a 1 at each id. With -1, the largest id is the last class, and the
/// host waits for a GPU to find it.
template <Element T = i64, Element I, LayoutPolicy Layout>
Tensor<T> one_hot(const Tensor<I, Layout>& ids, Index num_classes = -1) {
  detail::require_index<I, Layout>();
  const DynTensor<I> list = detail::packed(ids);
  num_classes = detail::checked_class_count(detail::body(list), num_classes);
  const OnDevice beside(ids.device());
  const Shape shape = ids.shape().inserted(ids.rank(), num_classes);
  const T one = static_cast<T>(1);
  if (ids.device().is_cuda()) {
    Tensor<T> rows(detail::fresh<T>(shape));
    detail::gpu::table<detail::gpu::Indexing>().one_hot(detail::gpu_view(list), &one, detail::gpu_view(rows));
    return rows;
  }
  Tensor<T> result(detail::fresh_zeros<T>(shape));
  if (ids.device().is_meta()) return result;
  const auto* const id = reinterpret_cast<const i64*>(list.data());
  T* const rows = result.data();
  for (Index k = 0, count = ids.numel(); k < count; ++k) rows[k * num_classes + id[k]] = one;
  return result;
}

}  // namespace weft
