#pragma once

#include <concepts>

#include "weft/distributed/dtensor/sharded_call.hpp"
#include "weft/ops/dropout.hpp"
#include "weft/ops/extrema.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/split.hpp"
#include "weft/ops/truth.hpp"

// The rules for pointwise ops, views and reductions. Each labels the axes, has the call planned, and turns the sizes
// that the op carries into those of this rank's part.
namespace weft::detail {

/// Any op that has no rule runs whole on every rank.
template <class O>
void shard_op(O& /*op*/, ShardedCall& call) {
  call.plan();
}

/// `mask` is an operand that each rank has drawn for itself, or -1.
[[gnu::noinline]] inline void shard_pointwise(ShardedCall& call, bool linear, Index mask = -1) {
  Shape shape;
  for (Index k = 0; k < call.size(); ++k) shape = broadcast_shapes(call.op(), shape, call.shape(k));
  for (Index k = 0; k < call.size(); ++k) call.label(k, broadcast_labels(call.shape(k), shape, shape.rank()));
  const Axes labels = first_labels(shape.rank());
  call.plan({.result = labels, .linear = linear});
  if (mask >= 0) call.local(mask) = AnyTensor(agreed_by_replicas(handle(call.local(mask)), call.distribution(mask)));
  call.expand_to(call.localised(shape, labels));
}

template <class O, class Rule>
concept AppliesRule = std::same_as<decltype(O::rule), Rule>;

template <IsPointwise O>
void shard_op(O& /*op*/, ShardedCall& call) {
  shard_pointwise(call, std::same_as<O, Add> || AppliesRule<O, Sub>, AppliesRule<O, Dropout> ? 1 : -1);
}

template <class T>
void shard_op(Affine<T>& op, ShardedCall& call) {
  shard_pointwise(call, op.formula.shift == 0);
}

/// The labels of `shape`, which is `full` with 1s added or dropped, where `full` is labelled in order. Axes of size 1
/// get none.
[[gnu::noinline]] inline Axes labels_without_ones(const Shape& shape, const Shape& full) {
  Axes labels;
  int next = 0;
  for (const Index size : shape) {
    while (size != 1 && full[next] == 1) ++next;
    labels.push_back(size == 1 ? no_label : next++);
  }
  return labels;
}

inline void shard_op(Expand& op, ShardedCall& call) {
  const Axes labels = labels_without_ones(op.kept, op.kept);
  call.label(0, labels_without_ones(call.shape(0), op.kept));
  call.plan({.result = labels, .linear = true, .view = true});
  op = {call.localised(op.kept, labels), call.localised(op.shape, labels)};
}

/// Unless the op `combines` the results of its parts, the axes that go are not cut.
[[gnu::noinline]] inline void shard_reduction(ReducedShape& reduced, ShardedCall& call, bool combines,
                                              ShardSignature signature = {}) {
  const Axes kept = labels_without_ones(reduced.kept, reduced.kept);
  signature.result = labels_without_ones(reduced.result, reduced.kept);
  call.label(0, combines ? first_labels(kept.rank()) : kept);
  call.plan(signature);
  reduced.kept = call.localised(reduced.kept, kept);
  reduced.result = call.localised(reduced.result, signature.result);
}

inline void shard_op(Sum& op, ShardedCall& call) { shard_reduction(op.reduced, call, true, {.linear = true}); }
inline void shard_op(Any& op, ShardedCall& call) {
  shard_reduction(op.reduced, call, true, {.reduction = dist::Reduce::max});
}
template <class Combine>
void shard_op(Extremum<Combine>& op, ShardedCall& call) {
  shard_reduction(op.reduced, call, false);
}

/// Labels in order, but none for `axis`, which a scalar may name too.
inline Axes labels_around(int rank, int axis) { return rank == 0 ? Axes{} : first_labels(rank).with(axis, no_label); }

template <class Combine>
void shard_op(ArgExtremum<Combine>& op, ShardedCall& call) {
  const Axes labels = labels_around(call.shape(0).rank(), op.axis);
  call.label(0, labels);
  call.plan({.result = op.keepdim || labels.empty() ? labels : labels.erased(op.axis)});
}

/// Two axes match if as many elements lie before each: [2, 12] and [2, 3, 4] match at 2 and 2, and at 12 and 3.
inline void shard_op(Reshape& op, ShardedCall& call) {
  const Shape& shape = call.shape(0);
  Axes from = Axes::filled(shape.rank(), no_label), to = Axes::filled(op.shape.rank(), no_label);
  for (int axis = 0; axis < shape.rank() && shape.numel() != 0; ++axis) {
    for (int target = 0; target < op.shape.rank() && from[axis] == no_label; ++target) {
      const bool matches =
          shape.product(0, axis) == op.shape.product(0, target) && (shape[axis] == 1) == (op.shape[target] == 1);
      if (matches && to[target] == no_label) from[axis] = to[target] = axis;
    }
  }
  call.label(0, from);
  call.plan({.result = to, .result_shape = op.shape, .linear = true, .view = true});
  op.shape = call.localised(op.shape, to);
}

/// For each axis, which is made of `counts` of the `parts`, its slowest part that is not of size 1, or else its first.
[[gnu::noinline]] inline Axes leading_parts(const Shape& counts, const Axes& parts, const Shape& sizes) {
  Axes leading;
  Index first = 0;
  for (const Index count : counts) {
    Index found = count == 0 ? no_label : parts[first];
    for (Index k = count - 1; k >= 0; --k) {
      if (sizes[parts[first + k]] != 1) found = parts[first + k];
    }
    leading.push_back(found);
    first += count;
  }
  return leading;
}

/// A part can stay cut if it leads an axis both before and after.
inline void shard_op(Regroup& op, ShardedCall& call) {
  const Regrouping& grouping = op.grouping;
  const Axes parts = first_labels(op.sizes.rank()), to = leading_parts(grouping.to, grouping.order, op.sizes);
  Axes from = leading_parts(grouping.from, parts, op.sizes);
  for (Index& label : from) {
    if (axis_with(to, label) < 0 || op.sizes.numel() == 0) label = no_label;
  }
  Shape shape = Shape::filled(to.rank(), 1);
  for (int axis = 0, place = 0; axis < shape.rank(); ++axis) {
    for (Index k = 0; k < grouping.to[axis]; ++k) shape[axis] *= op.sizes[grouping.order[place++]];
  }
  call.label(0, from);
  call.plan({.result = to, .result_shape = shape, .linear = true, .view = true, .grouped = parts, .groups = op.sizes});
  op.sizes = call.localised(op.sizes, parts);
}

inline void shard_op(SliceOp& op, ShardedCall& call) {
  Window& window = op.window;
  const Shape& shape = call.shape(0);
  const bool takes_all = window.length == shape[window.axis] && !window.drops_axis;
  const Axes labels = takes_all ? first_labels(shape.rank()) : labels_around(shape.rank(), window.axis);
  call.label(0, labels);
  call.plan({.result = window.drops_axis ? labels.erased(window.axis) : labels, .linear = true, .view = true});
  window.length = call.range(labels[window.axis], window.length).length;
}

/// Equal pieces stay cut if they are the blocks of a Shard.
inline void shard_op(Split& op, ShardedCall& call) {
  if (op.windows.empty()) return call.plan();
  const Window first = op.windows[0];
  const Shape& shape = call.shape(0);
  const auto count = static_cast<Index>(op.windows.size());
  bool even = !first.drops_axis;
  for (const Window& window : op.windows) even &= window.length == first.length;
  const Axes labels = even ? first_labels(shape.rank()) : labels_around(shape.rank(), first.axis);
  call.label(0, labels);
  call.plan({.result = first.drops_axis ? labels.erased(first.axis) : labels,
             .result_shape = even ? shape.with(first.axis, first.length) : Shape{},
             .linear = true,
             .view = true,
             .unblocked = first.axis,
             .blocks = count});
  const Index length = call.local(0).size(first.axis) / count;
  for (Index k = 0; k < count && even; ++k) op.windows[k] = {first.axis, k * length, length};
}

inline void shard_op(Cat& op, ShardedCall& call) {
  const Window& window = op.windows[0];
  const Axes labels = labels_around(op.shape.rank(), window.axis);
  for (Index k = 0; k < call.size(); ++k) call.label(k, window.drops_axis ? labels.erased(window.axis) : labels);
  call.plan({.result = labels, .linear = true});
  op.shape = call.localised(op.shape, labels);
}

template <class T>
void shard_op(ConstantPad<T>& op, ShardedCall& call) {
  Axes labels = first_labels(call.shape(0).rank());
  for (Index& axis : labels) {
    if (op.margins.before[axis] != 0 || op.margins.after[axis] != 0) axis = no_label;
  }
  call.label(0, labels);
  call.plan({.result = labels});
}

}  // namespace weft::detail
