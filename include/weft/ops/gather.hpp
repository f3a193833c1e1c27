#pragma once

#include <string_view>

#include "weft/cpu/gather.hpp"
#include "weft/ops/broadcast.hpp"
#include "weft/ops/index_select.hpp"
#include "weft/ops/slice.hpp"

// Picking single elements along an axis and putting them back, which are each other's derivative.
namespace weft {
namespace detail {

/// Elements of a tensor of shape `table`. An id counts through `axes` axes from `axis` on, in row-major order.
struct Picks {
  Shape table;
  LayoutKind layout;
  int axis, axes = 1;

  /// The ids lie in `layout`, and so does the table unless `axes` is 1.
  [[gnu::noinline]] Picking picking(const Shape& ids, const Strides& strides) const {
    Picking p;
    TableAxes* side = &p.outer;
    for (const Index next : memory_order(layout, table.rank())) {
      if (next >= axis && next < axis + axes) {
        p.length *= ids[next];
        p.choices *= table[next];
        p.stride = strides[next];
        side = &p.inner;
      } else {
        side->sizes.push_back(ids[next]);
        side->strides.push_back(strides[next]);
      }
    }
    return p;
  }
};

struct ScatterAdd;

struct Gather {
  static constexpr std::string_view name = "gather";
  static constexpr Saves saves = Saves::index_inputs;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Picks picks;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x, const DynTensor<i64>& ids) const {
    const DynTensor<T> table = picks.axes == 1 ? x : packed(x, picks.layout);
    DynTensor<T> result = fresh<T>(ids.shape(), picks.layout);
    const Strides strides = picks.axes == 1 ? x.strides() : dense_strides(picks.layout, picks.table);
    const Picking picking = picks.picking(ids.shape(), strides);
    const DynTensor<i64> list = packed(ids, picks.layout);
    if (result.device().is_cuda()) {
      gpu::table<gpu::Indexing>().gather(picking, gpu_view(list), gpu_view(table), gpu_view(result));
    } else if (!result.device().is_meta()) {
      kernels::gather<T>(picking, list.data(), table.data(), result.data());
    }
    return result;
  }

  template <class T, class Adjoint = ScatterAdd>
  void backward(InputGrads& result, const DynTensor<T>& grad, const auto& /*x*/, const DynTensor<i64>& ids) const {
    result.set(0, dispatch<DynTensor<T>>(Adjoint{picks}, DynTensor<T>(), ids, grad));
  }
};

/// An undefined `x` stands for zeros.
struct ScatterAdd {
  static constexpr std::string_view name = "scatter_add";
  static constexpr Saves saves = Saves::index_inputs;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Picks picks;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x, const DynTensor<i64>& ids, const DynTensor<T>& source) const {
    if constexpr (Half<T>) {
      if (modes.device.is_cpu())
        return cast<T>(forward(x.defined() ? cast<float>(x) : DynTensor<float>(), ids, cast<float>(source)));
    }
    DynTensor<T> result(copy_or_zeros(x, dtype_of<T>, picks.table, picks.layout));
    const Picking picking = picks.picking(ids.shape(), result.strides());
    const DynTensor<i64> list = packed(ids, picks.layout);
    const DynTensor<T> values = packed(source, picks.layout);
    if (result.device().is_cuda()) {
      gpu::table<gpu::Indexing>().scatter_add(picking, gpu_view(list), gpu_view(values), gpu_view(result));
    } else if constexpr (!Half<T>) {
      if (!result.device().is_meta()) kernels::scatter_add<T>(picking, list.data(), values.data(), result.data());
    }
    return result;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const auto& /*x*/, const DynTensor<i64>& ids,
                const auto& /*source*/) const {
    result.set(0, grad);
    if (result.needs(2)) result.set(2, dispatch<DynTensor<T>>(Gather{picks}, grad, ids));
  }
};

struct Scatter {
  static constexpr std::string_view name = "scatter";
  static constexpr Saves saves = Saves::index_inputs;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Picks picks;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x, const DynTensor<i64>& ids, const DynTensor<T>& source) const {
    DynTensor<T> result(copy_or_zeros(x, dtype_of<T>, picks.table, picks.layout));
    const Picking picking = picks.picking(ids.shape(), result.strides());
    const DynTensor<i64> list = packed(ids, picks.layout);
    const DynTensor<T> values = packed(source, picks.layout);
    if (result.device().is_cuda()) {
      gpu::table<gpu::Indexing>().scatter(picking, gpu_view(list), gpu_view(values), gpu_view(result));
    } else if (!result.device().is_meta()) {
      kernels::scatter<T>(picking, list.data(), values.data(), result.data());
    }
    return result;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const auto& /*x*/, const DynTensor<i64>& ids,
                const auto& /*source*/) const {
    if (result.needs(0)) {
      const DynTensor<T> nothing(allocate_zeros(dtype_of<T>, ids.shape(), picks.layout, grad.device()));
      result.set(0, dispatch<DynTensor<T>>(*this, grad, ids, nothing));
    }
    if (result.needs(2)) result.set(2, dispatch<DynTensor<T>>(Gather{picks}, grad, ids));
  }
};

/// Throws unless `index` has the rank of `shape`, and fits within it on all axes but `free_axis`.
[[gnu::noinline]] inline void check_index_fits(std::string_view op, const Shape& index, std::string_view argument,
                                               const Shape& shape, int free_axis) {
  bool fits = index.rank() == shape.rank();
  for (int axis = 0; fits && axis < shape.rank(); ++axis) fits = axis == free_axis || index[axis] <= shape[axis];
  if (fits) return;
  fail(op, {"'index' has shape ", index, ", expected as many axes as '", argument, "', ", shape,
            ", and no larger sizes", free_axis < 0 ? "." : " except along 'axis'."});
}

[[gnu::noinline]] inline Picks checked_picks(std::string_view op, const Shape& shape, LayoutKind layout, Index axis,
                                             const TensorBase& index) {
  const int along = wrap_axis(op, axis, shape.rank());
  check_index_fits(op, index.shape(), "x", shape, along);
  return {shape, dense_kind(layout), along};
}

template <class O, class T, class L, class I, class IndexLayout, class Source>
auto call_scatter(const Tensor<T, L>& x, Index axis, const Tensor<I, IndexLayout>& index, const Source& source) {
  if constexpr (require_index<I, IndexLayout>() && require_same_elements<T, ElementAmong<Source, Tensor<T>>>()) {
    const O op{checked_picks(O::name, x.shape(), kind(x), axis, index)};
    const auto ids = checked_index<I>(O::name, index, x.shape(), op.picks.axis);
    auto values = erased(as_tensor<T>(O::name, source, x.device()));
    if constexpr (Scalar<Source>) values = broadcast(O::name, values, index.shape());
    check_index_fits(O::name, index.shape(), "source", values.shape(), -1);
    for (int next = 0; next < index.rank(); ++next) {
      if (values.size(next) != index.size(next)) values = narrow(values, next, 0, index.size(next));
    }
    return dispatch<Tensor<T, DenseOf<L>>>(op, x, ids, values);
  } else {
    return Tensor<T>();
  }
}

/// gather(), at `ids` that an op has found in `x`. They need no check, and are wrappers if `x` is one.
template <class T, class L, class IdLayout>
Tensor<T, DenseOf<L>> gather_found(const Tensor<T, L>& x, Index axis, const Tensor<i64, IdLayout>& ids) {
  const Picks picks{x.shape(), dense_kind(kind(x)), wrap_axis(Gather::name, axis, x.rank())};
  return dispatch<Tensor<T, DenseOf<L>>>(Gather{picks}, x, ids);
}

}  // namespace detail

/// For axis 1, result[i][j][k] = x[i][index[i][j][k]][k]. The result has the shape of `index`, and is channels-last if
/// `x` is.
template <Element T, LayoutPolicy Layout, Element I, LayoutPolicy IndexLayout>
Tensor<T, detail::DenseOf<Layout>> gather(const Tensor<T, Layout>& x, Index axis, const Tensor<I, IndexLayout>& index) {
  if constexpr (detail::require_index<I, IndexLayout>()) {
    const detail::Gather op{detail::checked_picks("gather", x.shape(), detail::kind(x), axis, index)};
    const auto ids = detail::checked_index<I>("gather", index, x.shape(), op.picks.axis);
    return dispatch<Tensor<T, detail::DenseOf<Layout>>>(op, x, ids);
  } else {
    return {};
  }
}

/// gather(), with `x` and `index` broadcast on the other axes.
auto take_along_dim(const TensorLike auto& x, const TensorLike auto& index, Index axis) {
  constexpr std::string_view op = "take_along_dim";
  const int along = detail::existing_axis(op, x.shape(), axis);
  if (index.rank() != x.rank()) {
    detail::fail(op, {"'index' has shape ", index.shape(), ", expected as many axes as 'x', ", x.shape(), "."});
  }
  const Shape shape = detail::broadcast_shapes(op, x.shape().with(along, 1), index.shape().with(along, 1));
  return gather(expand(x, shape.with(along, x.size(along))), along,
                expand(index, shape.with(along, index.size(along))));
}

/// A copy of `x` in which, for axis 1, result[i][index[i][j][k]][k] = source[i][j][k]. `source` may be a number. Where
/// `index` repeats the last value stays, but as in PyTorch each of them gets the gradient.
auto scatter(const TensorLike auto& x, Index axis, const TensorLike auto& index,
             const detail::TensorOrScalar auto& source) {
  return detail::call_scatter<detail::Scatter>(x, axis, index, source);
}

/// scatter() that adds. Repeats are added in an order that is the same in every run.
template <Numeric T, LayoutPolicy Layout>
auto scatter_add(const Tensor<T, Layout>& x, Index axis, const TensorLike auto& index, const TensorLike auto& source) {
  return detail::call_scatter<detail::ScatterAdd>(x, axis, index, source);
}

}  // namespace weft
