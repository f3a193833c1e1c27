#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "weft/core/list.hpp"
#include "weft/distributed/dtensor/redistribute.hpp"
#include "weft/ops/contraction.hpp"

// One call of an op on DTensors, with no types. A rule labels the axes along which the op's work can be cut, as einsum
// does. For each dimension of the mesh, plan() picks one label or none, and moves the operands to suit it.
namespace weft::detail {

/// The ops that a call applies to shards of one element type. They pass the doorway.
struct ShardOps {
  Ref<Body> (*redistribute)(std::string_view op, const AnyTensor&, const Distribution& from, const Distribution& to);
  Ref<Body> (*expand)(std::string_view op, const AnyTensor&, const Shape&);
};

/// What a rule says of its op. An axis with no_label, or past the end of its list, is never cut.
struct ShardSignature {
  /// The labels of each result.
  Axes result = {};
  /// Needed if a label has another size in the result than in the operands.
  Shape result_shape = {};
  /// The same for the results after the first, if they have another shape.
  Shape later_shape = {};
  /// What the op does along a label that the result lacks.
  dist::Reduce reduction = dist::Reduce::sum;
  /// Whether the op of a sum is the sum of the op, so that Partial operands can stay so.
  bool linear = false;
  /// Whether the result shares the operand's memory.
  bool view = false;
  /// Whether the results after the first are of use only to backward. They are left undefined.
  bool first_result_only = false;
  /// An operand that is added after the reduction, such as a bias.
  Index addend = -1;
  /// Labels of which each rank needs one range, and not an empty one.
  Axes solid = {};
  /// Labels that stand for a number of groups, and those numbers. No group is cut through.
  Axes grouped = {};
  Shape groups = {};
  /// A label whose `blocks` blocks each become one result.
  Index unblocked = no_label, blocks = 1;
};

class ShardedCall {
 public:
  explicit ShardedCall(std::string_view op) : op_(op) {}

  [[gnu::noinline]] void add(const TensorBase& local, const Distribution& distribution, const ShardOps& ops) {
    Operand& operand = operands_.push_back({local, distribution, &ops, {}});
    if (distribution.mesh.defined()) {
      if (!mesh_.defined()) mesh_ = distribution.mesh;
    } else if (local.defined()) {
      operand.distribution.shape = local.shape();
    }
  }

  std::string_view op() const { return op_; }
  Index size() const { return static_cast<Index>(operands_.size()); }
  /// That of the whole operand. It has no axes if the operand was left out.
  const Shape& shape(Index operand) const { return operands_[operand].distribution.shape; }
  /// This rank's part of an operand.
  AnyTensor& local(Index operand) { return operands_[operand].local; }

  void label(Index operand, const Axes& labels) {
    operands_[operand].labels = local(operand).defined() ? labels : Axes{};
  }

  [[gnu::noinline]] void plan(const ShardSignature& signature = {}) {
    signature_ = signature;
    for (Index k = 0; k < size(); ++k) {
      Distribution& distribution = operands_[k].distribution;
      distribution = {mesh_, distribution.on(op_, mesh_), distribution.shape};
    }
    for (int dim = 0; dim < mesh_.dim(); ++dim) choices_[dim] = choose(dim);
    for (Index k = 0; k < size(); ++k) {
      Operand& operand = operands_[k];
      Distribution needed = operand.distribution;
      for (int dim = 0; dim < mesh_.dim(); ++dim) needed.placements[dim] = placement_for(k, choices_[dim]);
      if (!operand.local.defined() || needed == operand.distribution) continue;
      const AnyTensor moved(operand.ops->redistribute(op_, operand.local, operand.distribution, needed));
      copied_ |= body(moved).storage.get() != body(operand.local).storage.get();
      operand.local = moved;
      operand.distribution = needed;
    }
  }

  // After plan().

  /// This rank's part of an axis that has `label` and `size` positions.
  [[gnu::noinline]] ShardRange range(Index label, Index size) const {
    ShardRange range{0, size};
    for (int dim = 0; dim < mesh_.dim() && label != no_label; ++dim) {
      const Choice& choice = choices_[dim];
      if (choice.label != label) continue;
      const ShardRange part = shard_range(range.length / choice.blocks, mesh_.size(dim), mesh_.coordinate(dim));
      range = {range.start + choice.blocks * part.start, choice.blocks * part.length};
    }
    return range;
  }

  [[gnu::noinline]] Shape localised(Shape shape, const Axes& labels) const {
    for (int axis = 0; axis < labels.rank(); ++axis) shape[axis] = range(labels[axis], shape[axis]).length;
    return shape;
  }

  /// Expands each operand to this rank's part of a pointwise result.
  [[gnu::noinline]] void expand_to(const Shape& shape) {
    for (Index k = 0; k < size(); ++k) {
      if (local(k).defined()) local(k) = AnyTensor(operands_[k].ops->expand(op_, local(k), shape));
    }
  }

  const Distribution& distribution(Index operand) const { return operands_[operand].distribution; }

  [[gnu::noinline]] Array<AnyTensor> locals() const {
    Array<AnyTensor> list(size());
    for (Index k = 0; k < size(); ++k) list[k] = operands_[k].local;
    return list;
  }

  bool keeps_result(Index result) const { return result == 0 || !signature_.first_result_only; }
  bool copied_for_view() const { return signature_.view && copied_; }

  /// How a result lies on the mesh. A Partial one is reduced now if it is not floating, or is one number such as a
  /// loss, which a rank can then read without the others.
  [[gnu::noinline]] Distribution settle(Index result, AnyTensor& local, const ShardOps& ops) const {
    const Shape& given =
        result == 0 || signature_.later_shape.empty() ? signature_.result_shape : signature_.later_shape;
    Distribution found{mesh_, {}, local.shape()};
    for (int dim = 0; dim < mesh_.dim(); ++dim) {
      const Choice& choice = choices_[dim];
      found.placements.push_back(result_placement(choice));
      if (!found.placements[dim].is_shard()) continue;
      const Index axis = found.placements[dim].axis();
      found.shape[axis] = given.empty() ? size_of_label(choice.label) : given[axis];
    }
    if (found.shape.numel() > 1 && is_floating(local.dtype())) return found;
    Distribution reduced = found;
    for (dist::Placement& placement : reduced.placements) {
      if (placement.is_partial()) placement = dist::Replicate{};
    }
    local = AnyTensor(ops.redistribute(op_, local, found, reduced));
    return reduced;
  }

 private:
  struct Operand {
    AnyTensor local;
    Distribution distribution;
    const ShardOps* ops = nullptr;
    Axes labels;
  };

  /// What the ranks along one dimension do: each a part of `label`, each its term of a sum, or all the same.
  struct Choice {
    Index label = no_label, blocks = 1;
    bool terms = false;
  };

  /// Of the labels that some operand is cut along already, the one that moves the fewest elements.
  [[gnu::noinline]] Choice choose(int dim) const {
    Choice best{.terms = signature_.linear};
    Index least = INT64_MAX;
    for (Index k = 0; k < size(); ++k) {
      const Operand& operand = operands_[k];
      if (!operand.local.defined()) continue;
      const dist::Placement& placement = operand.distribution.placements[dim];
      if (placement != dist::Partial{} || !is_floating(operand.local.dtype())) best.terms = false;
      if (!placement.is_shard() || placement.axis() >= operand.labels.rank()) continue;
      const Choice candidate{operand.labels[placement.axis()], placement.blocks()};
      if (candidate.label == no_label || !fits(candidate, dim)) continue;
      if (const Index moved = cost(candidate, dim); moved < least) {
        best = candidate;
        least = moved;
      }
    }
    return best;
  }

  [[gnu::noinline]] Index cost(const Choice& choice, int dim) const {
    Index total = 0;
    for (Index k = 0; k < size(); ++k) {
      const dist::Placement &has = operands_[k].distribution.placements[dim], needs = placement_for(k, choice);
      if (has.is_replicate() || has == needs) continue;
      total += shape(k).numel() * (has.is_partial() && !needs.is_shard() ? 2 : 1);
    }
    if (!result_placement(choice).is_partial()) return total;
    Index result = 1;
    for (const Index label : signature_.result) result *= size_of_label(label);
    return total + 2 * result;
  }

  /// Whether all the axes that have the label would be cut at the same places, as far as the op needs.
  [[gnu::noinline]] bool fits(const Choice& choice, int dim) const {
    const Index size = size_of_label(choice.label), ranks = mesh_.size(dim);
    Index all_ranks = ranks;
    for (int earlier = 0; earlier < dim; ++earlier) {
      if (choices_[earlier].label != choice.label) continue;
      if (choice.blocks + choices_[earlier].blocks > 2) return false;
      all_ranks *= mesh_.size(earlier);
    }
    if (choice.label == signature_.unblocked) return choice.blocks == signature_.blocks;
    const auto lines_up = [&](Index other) {
      if (other == size) return true;
      if (choice.blocks > 1) return false;
      if (all_ranks != ranks) return size % all_ranks == 0 && other % all_ranks == 0;
      return ceil_div(size, ranks) * other == ceil_div(other, ranks) * size;
    };
    if (axis_with(signature_.solid, choice.label) >= 0) {
      const bool filled = all_ranks != ranks ? size % all_ranks == 0 : shard_range(size, ranks, ranks - 1).length > 0;
      if (choice.blocks > 1 || !filled) return false;
    }
    const int grouped = axis_with(signature_.grouped, choice.label), axis = axis_with(signature_.result, choice.label);
    if (grouped >= 0 && !lines_up(signature_.groups[grouped])) return false;
    return axis < 0 || signature_.result_shape.empty() || lines_up(signature_.result_shape[axis]);
  }

  [[gnu::noinline]] Index size_of_label(Index label) const {
    for (Index k = 0; k < size(); ++k) {
      if (const int axis = axis_with(operands_[k].labels, label); axis >= 0) return shape(k)[axis];
    }
    return 1;
  }

  [[gnu::noinline]] dist::Placement placement_for(Index k, const Choice& choice) const {
    if (choice.terms) return dist::Partial{};
    if (choice.label == no_label) return dist::Replicate{};
    if (const int axis = axis_with(operands_[k].labels, choice.label); axis >= 0)
      return dist::Shard{axis, choice.blocks};
    if (k == signature_.addend && result_placement(choice).is_partial()) return dist::Partial{};
    return dist::Replicate{.partial_gradient = true};
  }

  [[gnu::noinline]] dist::Placement result_placement(const Choice& choice) const {
    if (choice.terms) return dist::Partial{};
    if (choice.label == no_label) return dist::Replicate{};
    const int axis = axis_with(signature_.result, choice.label);
    if (axis < 0) return dist::Partial{signature_.reduction};
    return dist::Shard{axis, choice.label == signature_.unblocked ? 1 : choice.blocks};
  }

  std::string_view op_;
  dist::DeviceMesh mesh_;
  List<Operand> operands_;
  ShardSignature signature_;
  Choice choices_[max_mesh_dims];
  bool copied_ = false;
};

/// Labels 0, 1, 2...
inline Axes first_labels(int count) { return memory_order(LayoutKind::contiguous, count); }

/// The labels of a tensor of `shape` that broadcasts to `target`, whose first `count` axes are labelled in order.
[[gnu::noinline]] inline Axes broadcast_labels(const Shape& shape, const Shape& target, int count) {
  Axes labels;
  for (int place = target.rank() - shape.rank(); place < count; ++place) {
    labels.push_back(shape[labels.rank()] == target[place] ? place : no_label);
  }
  return labels;
}

}  // namespace weft::detail
