#pragma once

#include <string_view>

#include "weft/cpu/select.hpp"
#include "weft/gpu/indexing.hpp"
#include "weft/ops/affine.hpp"
#include "weft/ops/operands.hpp"

// Picking slices along an axis and adding them back, which are each other's derivative.
namespace weft {
namespace detail {

/// Throws unless all of a dense tensor of ids lie in [first, end). For ids on a GPU, the next synchronisation does.
[[gnu::noinline]] inline void check_ids(std::string_view op, std::string_view argument, const Body& ids, Index first,
                                        Index end) {
  if (ids.shape.numel() == 0 || is_meta(ids)) return;
  if (is_on_gpu(ids)) return gpu::table<gpu::Indexing>().check_ids(op, argument, gpu_view(ids), first, end);
  const kernels::IdRange range(reinterpret_cast<const i64*>(ids.data()), ids.shape.numel());
  if (range.least >= first && range.most < end) return;
  fail(op, {"'", argument, "' holds ", range.least < first ? range.least : range.most, ", expected values from ", first,
            " up to but not including ", end, "."});
}

/// Whether a compiled graph has yet to compute `ids`, and can check them when it has. Under a checkpoint it cannot, as
/// the second run is not recorded and has to save the same tensors.
inline bool check_can_wait(const TensorBase& ids) {
  return modes.recording && modes.stash == nullptr && body(ids).storage->is_pending();
}

/// check_ids() in a graph. It gives a copy, so that ids which it refused reach no kernel, in backward either.
struct CheckIds {
  static constexpr std::string_view name = "check_ids";
  static constexpr bool differentiable = false, runs_on_meta = true, runs_on_gpu = true;

  std::string_view op, argument;
  Index first, end;

  template <class I>
  DynTensor<I> forward(const DynTensor<I>& ids) const {
    DynTensor<I> copy(dense_copy(body(ids), ids.layout()));
    check_ids(op, argument, body(copy), first, end);
    return copy;
  }
};

/// What to give a kernel for `ids`, which must lie in [first, end).
template <class I>
[[gnu::noinline]] DynTensor<I> checked_ids(std::string_view op, std::string_view argument, const DynTensor<I>& ids,
                                           Index first, Index end) {
  if (check_can_wait(ids)) return dispatch<DynTensor<I>>(CheckIds{op, argument, first, end}, ids);
  check_ids(op, argument, *lying_as(ids, dense_kind(ids.layout())), first, end);
  return ids;
}

/// The same for positions along an axis of `shape`.
template <class I>
DynTensor<I> checked_index(std::string_view op, const DynTensor<I>& index, const Shape& shape, int axis) {
  return checked_ids(op, "index", index, 0, shape.empty() ? 1 : shape[axis]);
}

/// A result to write into, which starts as `x`, or as zeros if that is undefined.
[[gnu::noinline]] inline Ref<Body> copy_or_zeros(const TensorBase& x, DType dtype, const Shape& shape,
                                                 LayoutKind layout) {
  if (!x.defined()) return allocate_zeros(dtype, shape, layout, modes.device);
  Ref<Body> result = allocate(dtype, shape, layout, modes.device);
  copy_elements(*result, body(x));
  return result;
}

/// Slices along `axis` of a tensor of shape `table`. Ids of several axes need the contiguous layout.
struct Slices {
  Shape table, picked;
  int axis = 0;
  LayoutKind layout = LayoutKind::contiguous;
  Index skipped = -1;

  AroundAxis around() const { return {table, axis, layout}; }
  kernels::Selection selection(const DynTensor<i64>& ids) const {
    const AroundAxis sizes = around();
    return {sizes.outer, sizes.length, sizes.inner, ids.data(), ids.numel(), skipped};
  }
  /// The shape of `table` with those of the ids in place of `axis`.
  [[gnu::noinline]] static Shape shape_for(const Shape& table, int axis, const Shape& ids) {
    Shape shape = table.slice(0, axis);
    for (const Index size : ids) shape.push_back(size);
    for (const Index size : table.slice(axis + 1, table.rank())) shape.push_back(size);
    return shape;
  }
};

struct IndexAdd;

struct IndexSelect {
  static constexpr std::string_view name = "index_select";
  static constexpr Saves saves = Saves::index_inputs;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Slices slices;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x, const DynTensor<i64>& ids) const {
    DynTensor<T> result = fresh<T>(slices.picked, slices.layout);
    const DynTensor<i64> list = packed(ids);
    const DynTensor<T> table = packed(x, slices.layout);
    if (result.device().is_cuda()) {
      gpu::table<gpu::Indexing>().select_slices(slices.around(), slices.skipped, gpu_view(list), gpu_view(table),
                                                gpu_view(result));
    } else if (!result.device().is_meta()) {
      kernels::select_slices(slices.selection(list), table.data(), result.data());
    }
    return result;
  }

  template <class T, class Adjoint = IndexAdd>
  void backward(InputGrads& result, const DynTensor<T>& grad, const auto& /*x*/, const DynTensor<i64>& ids) const {
    result.set(0, dispatch<DynTensor<T>>(Adjoint{slices}, DynTensor<T>(), ids, grad));
  }
};

/// An undefined `x` stands for zeros.
struct IndexAdd {
  static constexpr std::string_view name = "index_add";
  static constexpr Saves saves = Saves::index_inputs;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Slices slices;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x, const DynTensor<i64>& ids, const DynTensor<T>& source) const {
    const DynTensor<i64> list = packed(ids);
    const DynTensor<T> terms = packed(source, slices.layout);
    if (modes.device.is_cuda()) {
      DynTensor<T> sums(copy_or_zeros(x, dtype_of<T>, slices.table, slices.layout));
      gpu::table<gpu::Indexing>().add_slices(slices.around(), slices.skipped, gpu_view(list), gpu_view(terms),
                                             gpu_view(sums));
      return sums;
    }
    DynTensor<T> result = fresh<T>(slices.table, slices.layout);
    if (result.device().is_meta()) return result;
    kernels::add_slices<T>(slices.selection(list), x.defined() ? packed(x, slices.layout).data() : nullptr,
                           terms.data(), result.data());
    return result;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const auto& /*x*/, const DynTensor<i64>& ids,
                const auto& /*source*/) const {
    result.set(0, grad);
    if (result.needs(2)) result.set(2, dispatch<DynTensor<T>>(IndexSelect{slices}, grad, ids));
  }
};

[[gnu::noinline]] inline Slices checked_slices(std::string_view op, const Shape& shape, LayoutKind layout, Index axis,
                                               const TensorBase& index) {
  const int along = wrap_axis(op, axis, shape.rank());
  if (index.rank() > 1) fail(op, {"'index' has shape ", index.shape(), ", expected one axis."});
  if (shape.empty() && index.numel() != 1) {
    fail(op, {"'index' has shape ", index.shape(), ", expected one element, as 'x' is a scalar."});
  }
  return {shape, shape.empty() ? shape : shape.with(along, index.numel()), along, dense_kind(layout)};
}

}  // namespace detail

struct IndexAddOptions {
  double alpha = 1;
};

/// The slices of `x` along `axis` at the positions that `index` lists. Channels-last stays so.
template <Element T, LayoutPolicy Layout, Element I, LayoutPolicy IndexLayout>
Tensor<T, detail::DenseOf<Layout>> index_select(const Tensor<T, Layout>& x, Index axis,
                                                const Tensor<I, IndexLayout>& index) {
  if constexpr (detail::require_index<I, IndexLayout>()) {
    const detail::IndexSelect op{detail::checked_slices("index_select", x.shape(), detail::kind(x), axis, index)};
    const auto ids = detail::checked_index<I>("index_select", index, x.shape(), op.slices.axis);
    return dispatch<Tensor<T, detail::DenseOf<Layout>>>(op, x, ids);
  } else {
    return {};
  }
}

/// `x` with `alpha` times slice k of `source` added to slice `index[k]`, along `axis`. Repeats are added in an order
/// that is the same in every run.
template <Numeric T, LayoutPolicy Layout, Element I, LayoutPolicy IndexLayout, Element U, LayoutPolicy SourceLayout>
detail::ResultOf<T, detail::DenseOf<Layout>, Tensor<U, SourceLayout>> index_add(const Tensor<T, Layout>& x, Index axis,
                                                                                const Tensor<I, IndexLayout>& index,
                                                                                const Tensor<U, SourceLayout>& source,
                                                                                const IndexAddOptions& options = {}) {
  if constexpr (detail::require_index<I, IndexLayout>() && detail::require_same_elements<T, U>()) {
    const detail::IndexAdd op{detail::checked_slices("index_add", x.shape(), detail::kind(x), axis, index)};
    const auto ids = detail::checked_index<I>("index_add", index, x.shape(), op.slices.axis);
    detail::check_shape("index_add", "source", source.shape(), op.slices.picked);
    auto terms = detail::erased(source);
    if (options.alpha != 1) {
      if (Integer<T> && !(__builtin_fabs(options.alpha) < 0x1p63 && __builtin_trunc(options.alpha) == options.alpha)) {
        detail::fail("index_add", {"'alpha' is ", options.alpha, ", expected a whole number for an integer tensor."});
      }
      using Number = std::conditional_t<Integer<T>, i64, double>;
      terms = detail::affine(terms, detail::scalar_as<T>("index_add", static_cast<Number>(options.alpha)));
    }
    return dispatch<Tensor<T, detail::DenseOf<Layout>>>(op, x, ids, terms);
  } else {
    return {};
  }
}

}  // namespace weft
