#pragma once

#include <string_view>

#include "weft/distributed/dtensor/transfer.hpp"

// The one op that communicates. All else that a DTensor does is plain ops on its shard, so the gradients are right if
// this op's is. Its derivative is the way back, between the placements that the two gradients have.
namespace weft::detail {

struct Redistribute {
  static constexpr std::string_view name = "redistribute";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true, runs_on_gpu = true;
  static constexpr bool recordable = false;

  Distribution from;
  dist::Placements to;
  /// Whether a part of the operand is copied, so that the rest can be freed. Otherwise it may be a view.
  bool copies = false;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& local) const {
    return DynTensor<T>(moved(handle(local)));
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(adjoint(), grad));
  }

 private:
  [[gnu::noinline]] Redistribute adjoint() const {
    return {{from.mesh, gradient_placements(to), from.shape}, gradient_placements(from.placements)};
  }

  [[gnu::noinline]] Ref<Body> moved(const Ref<Body>& local) const {
    Distribution now = from;
    Ref<Body> x = local;
    // A later dimension cuts what an earlier one leaves, so it lets go of an axis that the earlier one will change.
    for (int later = to.size() - 1; later > 0; --later) {
      for (int dim = 0; dim < later && now.placements[later].is_shard(); ++dim) {
        const Index axis = now.placements[later].axis();
        if (now.placements[dim] != to[dim] && (now.placements[dim].shards(axis) || to[dim].shards(axis))) {
          step(x, now, later, dist::Replicate{});
        }
      }
    }
    for (int dim = 0; dim < to.size(); ++dim) step(x, now, dim, to[dim]);
    return copies && x->storage.get() == local->storage.get() ? dense_copy(*x, local->layout) : x;
  }

  [[gnu::noinline]] static void step(Ref<Body>& x, Distribution& now, int dim, const dist::Placement& next) {
    const dist::Placement old = now.placements[dim];
    if (old == next) return;
    const Shape uncut = now.local_shape(dim);
    const auto cut = [&](const dist::Placement& shard) {
      return AxisCut{static_cast<int>(shard.axis()), uncut[shard.axis()], shard.blocks(), now.mesh.size(dim)};
    };
    // Shards travel flat, so without a label ranks that are moving different tensors could exchange them unawares.
    dist::Group group = now.mesh.group(dim);
    if (!old.is_replicate()) group = group.labelled(concat({"DTensor ", now.shape, " from ", old, " to ", next}));
    ShardTransfer transfer(group, *x);
    now.placements[dim] = next;
    if (old.is_replicate()) {
      if (next.is_shard()) x = transfer.own_part(cut(next));
      if (next.is_partial()) x = transfer.term(next.op());
    } else if (old.is_partial() && next.is_shard()) {
      x = transfer.reduce_scatter(old.op(), cut(next));
    } else if (old.is_shard() && next.is_shard() && old.axis() != next.axis()) {
      x = transfer.exchange(cut(old), cut(next));
    } else if (old.is_shard() && next == dist::Partial{}) {
      x = transfer.among_zeros(cut(old));
    } else {
      x = old.is_shard() ? transfer.gather(cut(old)) : transfer.reduce(old.op());
      now.placements[dim] = dist::Replicate{};
      step(x, now, dim, next);
    }
  }
};

/// The shard that this rank has in `to`, given the one that it has in `from`.
template <class T>
[[gnu::noinline]] DynTensor<T> redistributed(std::string_view op, const DynTensor<T>& local, const Distribution& from,
                                             const Distribution& to, bool copies = false) {
  const dist::DeviceMesh& mesh = from.mesh.defined() ? from.mesh : to.mesh;
  const Redistribute move{{mesh, from.on(op, mesh), from.shape}, to.on(op, mesh), copies};
  return move.from.placements == move.to ? local : dispatch<DynTensor<T>>(move, local);
}

}  // namespace weft::detail
