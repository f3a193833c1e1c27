#pragma once

#include <string_view>

#include "weft/distributed/group/group.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/slice.hpp"
#include "weft/tensor/op.hpp"

// Collectives that leave their operand alone, and can be differentiated. The function that is differentiated is the
// sum of the ranks' losses, so each backward is a collective too, which every rank must reach.
namespace weft {
namespace detail {

struct CollectiveOp {
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true, runs_on_gpu = true;
  /// A graph may defer it, but must neither drop it nor change its order among other collectives.
  static constexpr bool recordable = true, communicates = true;
};

/// `shape` with `axis` cut into a piece for each rank.
[[gnu::noinline]] inline Shape piece_shape(std::string_view op, const Shape& shape, int axis, int ranks) {
  if (shape[axis] % ranks != 0) {
    fail(op, {"'x' has shape ", shape, ", expected a multiple of the ", ranks, " ranks along axis ", axis, "."});
  }
  return shape.with(axis, shape[axis] / ranks);
}

/// A view of `x` whose first axis runs over its pieces along `axis`: [4, 6] in 3 along axis 1 gives [3, 4, 2].
[[gnu::noinline]] inline AnyTensor pieces_of(const TensorBase& x, int axis, int ranks) {
  const Shape piece = x.shape().with(axis, x.size(axis) / ranks);
  return AnyTensor(view_of(body(x), piece.inserted(0, ranks), x.strides().inserted(0, piece[axis] * x.stride(axis)),
                           LayoutKind::strided));
}

inline void check_linear(std::string_view name, dist::Reduce op) {
  if (op == dist::Reduce::sum || op == dist::Reduce::avg) return;
  fail(name,
       {"'op' is ", op, ", which has no gradient; expected sum or avg.\ndetach() the operand, or use all_gather."});
}

struct AllReduce : CollectiveOp {
  static constexpr std::string_view name = "all_reduce";

  dist::Group group;
  dist::Reduce op;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    DynTensor<T> result(allocate(x.dtype(), x.shape(), LayoutKind::contiguous, x.device()));
    GroupAccess::run(group, {Collective::all_reduce, &result, &x, op});
    return result;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    check_linear(name, op);
    result.set(0, dispatch<DynTensor<T>>(*this, grad));
  }
};

/// Or its transpose: the ranks' sum on the root, and zeros elsewhere.
struct BroadcastFromRoot : CollectiveOp {
  static constexpr std::string_view name = "broadcast";

  dist::Group group;
  int root;
  bool transposed;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    DynTensor<T> result(allocate(x.dtype(), x.shape(), LayoutKind::contiguous, x.device()));
    GroupAccess::run(group, {transposed ? Collective::all_reduce : Collective::broadcast, &result, &x, {}, root});
    if (transposed && group.rank() != root) result.zero_();
    return result;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(BroadcastFromRoot{{}, group, root, !transposed}, grad));
  }
};

struct AllGather;

struct ReduceScatter : CollectiveOp {
  static constexpr std::string_view name = "reduce_scatter";

  dist::Group group;
  int axis;
  dist::Reduce op;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    const Shape piece = piece_shape(name, x.shape(), axis, group.size());
    DynTensor<T> result(allocate(x.dtype(), piece, LayoutKind::contiguous, x.device()));
    group.reduce_scatter(result, pieces_of(x, axis, group.size()), op);
    return result;
  }

  template <class T, class Transpose = AllGather>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    check_linear(name, op);
    const DynTensor<T> share = op == dist::Reduce::avg ? grad / group.size() : grad;
    result.set(0, dispatch<DynTensor<T>>(Transpose{{}, group, axis}, share));
  }
};

struct AllGather : CollectiveOp {
  static constexpr std::string_view name = "all_gather";

  dist::Group group;
  int axis;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    const Shape whole = x.shape().with(axis, x.size(axis) * group.size());
    DynTensor<T> result(allocate(x.dtype(), whole, LayoutKind::contiguous, x.device()));
    group.all_gather(pieces_of(result, axis, group.size()), x);
    return result;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(ReduceScatter{{}, group, axis, dist::Reduce::sum}, grad));
  }
};

struct AllToAll : CollectiveOp {
  static constexpr std::string_view name = "all_to_all";

  dist::Group group;
  int split_axis, join_axis;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    Shape shape = piece_shape(name, x.shape(), split_axis, group.size());
    shape[join_axis] *= group.size();
    DynTensor<T> result(allocate(x.dtype(), shape, LayoutKind::contiguous, x.device()));
    group.all_to_all(pieces_of(result, join_axis, group.size()), pieces_of(x, split_axis, group.size()));
    return result;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(AllToAll{{}, group, join_axis, split_axis}, grad));
  }
};

}  // namespace detail

// Each result is contiguous.
namespace dist {

/// The ranks' `x`s combined. Only sum and avg have a gradient.
template <Element T, LayoutPolicy Layout>
auto all_reduce(const Tensor<T, Layout>& x, const Group& group, Reduce op = Reduce::sum) {
  return dispatch<Tensor<T>>(detail::AllReduce{{}, group, op}, x);
}

/// The `x` of `root`. The others' give the shape, and get zeros for a gradient.
template <Element T, LayoutPolicy Layout>
auto broadcast(const Tensor<T, Layout>& x, const Group& group, int root = 0) {
  return dispatch<Tensor<T>>(detail::BroadcastFromRoot{{}, group, root, false}, x);
}

/// The ranks' `x`s joined along `axis`.
template <Element T, LayoutPolicy Layout>
auto all_gather(const Tensor<T, Layout>& x, const Group& group, Index axis = 0) {
  return dispatch<Tensor<T>>(detail::AllGather{{}, group, detail::existing_axis("all_gather", x.shape(), axis)}, x);
}

/// This rank's piece, along `axis`, of the ranks' `x`s combined. The pieces must be equal.
template <Element T, LayoutPolicy Layout>
auto reduce_scatter(const Tensor<T, Layout>& x, const Group& group, Index axis = 0, Reduce op = Reduce::sum) {
  const int along = detail::existing_axis("reduce_scatter", x.shape(), axis);
  return dispatch<Tensor<T>>(detail::ReduceScatter{{}, group, along, op}, x);
}

/// This rank's piece, along `split_axis`, of each rank's `x`, joined along `join_axis`. The pieces must be equal.
template <Element T, LayoutPolicy Layout>
auto all_to_all(const Tensor<T, Layout>& x, const Group& group, Index split_axis = 0, Index join_axis = 0) {
  const int split = detail::existing_axis("all_to_all", x.shape(), split_axis);
  const int join = detail::existing_axis("all_to_all", x.shape(), join_axis);
  return dispatch<Tensor<T>>(detail::AllToAll{{}, group, split, join}, x);
}

}  // namespace dist
}  // namespace weft
