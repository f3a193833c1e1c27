#pragma once

#include <concepts>
#include <cstdint>

#include "weft/distributed/dtensor/shape_rules.hpp"
#include "weft/ops/attention.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/conv_passes.hpp"
#include "weft/ops/cross_entropy.hpp"
#include "weft/ops/embedding.hpp"
#include "weft/ops/group_norm.hpp"
#include "weft/ops/layer_norm.hpp"
#include "weft/ops/linear.hpp"
#include "weft/ops/pool_windows.hpp"

// The rules for products, norms, pools, look-ups and attention.
namespace weft::detail {

inline void shard_op(Contraction& op, ShardedCall& call) {
  call.label(0, op.labels.a);
  call.label(1, op.labels.b);
  call.plan({.result = op.labels.result});
}

inline void shard_op(Linear& op, ShardedCall& call) {
  call.label(0, op.labels.a);
  call.label(1, op.labels.b);
  if (call.shape(2) == Shape{call.shape(1)[0]}) call.label(2, {op.labels.b[0]});
  call.plan({.result = op.labels.result, .addend = 2});
}

/// By batch, or without groups by the channels of either side.
template <bool transposed>
void shard_op(Convolution<transposed>& op, ShardedCall& call) {
  ConvShape& shape = op.sizes.shape;
  const Index batch = 0, in = shape.groups == 1 ? 1 : no_label, out = shape.groups == 1 ? 2 : no_label;
  const Index read = transposed ? out : in, made = transposed ? in : out;
  call.label(0, {batch, read});
  call.label(1, {out, in});
  call.label(2, {made});
  call.plan({.result = {batch, made}, .addend = 2, .solid = {in, out}});
  shape.batch = call.range(batch, shape.batch).length;
  shape.in_channels = call.range(in, shape.in_channels).length;
  shape.out_channels = call.range(out, shape.out_channels).length;
}

/// For an op that treats each position along the first `count` axes of its first operand on its own.
[[gnu::noinline]] inline void shard_leading(ShardedCall& call, int count, bool first_result_only) {
  call.label(0, first_labels(count));
  call.plan({.result = first_labels(count), .first_result_only = first_result_only});
}

/// By batch, or by whole groups.
inline void shard_op(GroupNorm& op, ShardedCall& call) {
  constexpr Index batch = 0, channel = 1;
  call.label(0, {batch, channel});
  call.label(1, {channel});
  call.label(2, {channel});
  call.plan({.result = {batch, channel},
             .later_shape = {call.shape(0)[0], op.groups, 2},
             .solid = {channel},
             .grouped = {channel},
             .groups = {op.groups}});
  op.groups = call.range(channel, op.groups).length;
}

/// In training the statistics are those of the whole batch, so it is gathered.
inline void shard_op(BatchNorm& /*op*/, ShardedCall& call) {
  const bool training = !call.local(3).defined();
  shard_leading(call, training ? 0 : 1, !training);
}

template <bool centered>
void shard_op(LayerNorm<centered>& op, ShardedCall& call) {
  shard_leading(call, call.shape(0).rank() - op.axes, true);
}

template <class Rule>
void shard_op(Resample<Rule>& op, ShardedCall& call) {
  shard_leading(call, call.shape(0).rank() - op.from.rank(), false);
}

inline void shard_op(MaxPool& op, ShardedCall& call) {
  shard_leading(call, call.shape(0).rank() - op.sizes.rank(), !op.with_positions);
}

template <bool logarithmic>
void shard_op(Softmax<logarithmic>& op, ShardedCall& call) {
  const Axes labels = labels_around(call.shape(0).rank(), op.axis);
  call.label(0, labels);
  call.plan({.result = labels});
}

/// The operands are a table and ids, whose other axes go together where their sizes are equal.
[[gnu::noinline]] inline void shard_picks(Picks& picks, ShardedCall& call) {
  const Shape &table = call.shape(0), &ids = call.shape(1);
  Axes labels;
  if (picks.axes == 1 && picks.table == table && ids.rank() == table.rank()) {
    for (int axis = 0; axis < table.rank(); ++axis) {
      labels.push_back(axis != picks.axis && table[axis] == ids[axis] ? axis : no_label);
    }
  }
  call.label(0, labels);
  call.label(1, labels);
  call.plan({.result = labels, .first_result_only = true});
  picks.table = call.localised(picks.table, labels);
}

inline void shard_op(Gather& op, ShardedCall& call) { shard_picks(op.picks, call); }
inline void shard_op(ClassLogProbability& op, ShardedCall& call) { shard_picks(op.picks, call); }

inline void shard_op(IndexSelect& op, ShardedCall& call) {
  Slices& slices = op.slices;
  if (call.shape(0).empty()) return call.plan();
  const Axes labels = labels_around(slices.table.rank(), slices.axis);
  const Axes unnamed = Axes::filled(slices.picked.rank() - slices.table.rank() + 1, no_label);
  const Axes result = Slices::shape_for(labels, slices.axis, unnamed);
  call.label(0, labels);
  call.plan({.result = result});
  slices.table = call.localised(slices.table, labels);
  slices.picked = call.localised(slices.picked, result);
}

/// By ids, by features, or by rows. A rank gives zeros for the rows that it lacks, whose ids it makes -1.
template <class Id = i64>
void shard_op(Embedding& op, ShardedCall& call) {
  Slices& slices = op.slices;
  constexpr Index feature = max_rank;
  const Index row = slices.skipped < 0 ? feature + 1 : no_label;
  const Axes each_id = first_labels(call.shape(1).rank()), result = each_id.inserted(each_id.rank(), feature);
  call.label(0, {row, feature});
  call.label(1, each_id);
  call.plan({.result = result, .solid = {row}});
  if (const ShardRange rows = call.range(row, slices.table[0]); rows.length != slices.table[0]) {
    const DynTensor<Id> ids = DynTensor<Id>(handle(call.local(1))) - rows.start;
    call.local(1) = where((ids >= 0) & (ids < rows.length), ids, -1);
  }
  slices.table = call.local(0).shape();
  slices.picked = call.localised(slices.picked, result);
}

/// Replicas drop the same weights, and each other rank takes its own stretch of the numbers that were set aside.
[[gnu::noinline]] inline void shard_dropout(kernels::attention::Dropout& dropout, const Shape& scores,
                                            ShardedCall& call) {
  std::uint64_t state[] = {dropout.start.seed(), dropout.start.offset()};
  exchange_numbers(state, DType::i64, 2, call.local(0).device(),
                   [&](Body& mine) { return agreed_by_replicas(Ref<Body>::share(&mine), call.distribution(0)); });
  const int leading = scores.rank() - 2;
  Index heads_before = 0, own = 1;
  for (int axis = 0; axis < leading; ++axis) {
    const ShardRange range = call.range(axis, scores[axis]);
    heads_before += own * range.start * scores.product(axis + 1, leading);
    own *= range.length;
  }
  const Index blocks = dropout.groups(heads_before, scores[leading], scores.back()) * kernels::blocks_per_group;
  dropout.start = Generator(state[0], state[1] + static_cast<std::uint64_t>(blocks));
}

/// By batch or by heads.
inline void shard_op(Attention& op, ShardedCall& call) {
  const int leading = op.scores.rank() - 2;
  const Axes labels = first_labels(leading);
  for (Index k = 0; k < call.size(); ++k) call.label(k, broadcast_labels(call.shape(k), op.scores, leading));
  call.plan({.result = labels, .first_result_only = true});
  if (op.dropout.probability > 0) shard_dropout(op.dropout, op.scores, call);
  op.scores = call.localised(op.scores, labels);
}

}  // namespace weft::detail
