#pragma once

#include <cstdint>
#include <utility>

#include "weft/distributed/dtensor/placement.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/slice.hpp"
#include "weft/tensor/to_device.hpp"

// The collectives that change one placement, on shards of any element type. Nothing here is recorded.
namespace weft {
namespace dist {

struct CollectiveCounts {
  Index all_reduce = 0, all_gather = 0, reduce_scatter = 0, all_to_all = 0, broadcast = 0;

  friend bool operator==(const CollectiveCounts&, const CollectiveCounts&) = default;
};

}  // namespace dist

namespace detail {

inline constinit thread_local dist::CollectiveCounts dtensor_counts;

/// An axis of `size` positions, as `ranks` ranks share it.
struct AxisCut {
  int axis;
  Index size, blocks, ranks;

  Index padded() const { return blocks * ceil_div(size / blocks, ranks); }
  Index length(Index rank) const { return blocks * shard_range(size / blocks, ranks, rank).length; }
  Shape shape(const Shape& whole, Index rank) const { return whole.with(axis, length(rank)); }

  void take(Body& shard, Body& whole, Index rank) const { copy(shard, whole, rank, true); }
  void put(Body& whole, Body& shard, Index rank) const { copy(shard, whole, rank, false); }

 private:
  [[gnu::noinline]] void copy(Body& shard, Body& whole, Index rank, bool takes) const {
    const ShardRange range = shard_range(size / blocks, ranks, rank);
    for (Index block = 0; block < blocks && shard.shape.numel() != 0; ++block) {
      const Ref<Body> near = Window{axis, block * range.length, range.length}.view(shard);
      const Ref<Body> far = Window{axis, block * (size / blocks) + range.start, range.length}.view(whole);
      copy_elements(takes ? *near : *far, takes ? *far : *near);
    }
  }
};

/// A collective's buffer: `count` pieces of one shape, each with a shard in its corner.
class ShardPieces {
 public:
  ShardPieces(const Body& like, const Shape& shape, Index count)
      : shape_(shape), flat_(allocate(like.dtype, {count * shape.numel()}, LayoutKind::contiguous, device_of(like))) {}

  const AnyTensor& flat() const { return flat_; }

  /// For a buffer that is sent, so that its padding is not garbage.
  void clear() const { zero_elements(body(flat_)); }

  Ref<Body> corner(Index piece, const Shape& used) const {
    return view_of(body(flat_), used, contiguous::strides(shape_), LayoutKind::strided, piece * shape_.numel());
  }

 private:
  Shape shape_;
  AnyTensor flat_;
};

/// The ways from one placement to another along one dimension of a mesh, for this rank's `x`.
class ShardTransfer {
 public:
  ShardTransfer(const dist::Group& group, Body& x) : group_(group), x_(x), rank_(group_.rank()) {}

  [[gnu::noinline]] Ref<Body> gather(const AxisCut& from) {
    const Shape piece = x_.shape.with(from.axis, from.padded());
    const ShardPieces sent(x_, piece, 1), received(x_, piece, from.ranks);
    if (piece != x_.shape) sent.clear();
    copy_elements(*sent.corner(0, x_.shape), x_);
    if (counted(dtensor_counts.all_gather, piece)) group_.all_gather(received.flat(), sent.flat());
    return joined(received, from, x_.shape.with(from.axis, from.size));
  }

  [[gnu::noinline]] Ref<Body> reduce(dist::Reduce op) {
    const AnyTensor total(dense_copy(x_, x_.layout));
    if (counted(dtensor_counts.all_reduce, x_.shape)) group_.all_reduce(total, op);
    return handle(total);
  }

  [[gnu::noinline]] Ref<Body> reduce_scatter(dist::Reduce op, const AxisCut& to) {
    const Shape piece = x_.shape.with(to.axis, to.padded());
    const ShardPieces sent = dealt(to, piece), received(x_, piece, 1);
    if (counted(dtensor_counts.reduce_scatter, piece)) group_.reduce_scatter(received.flat(), sent.flat(), op);
    return dense_copy(*received.corner(0, to.shape(x_.shape, rank_)), x_.layout);
  }

  [[gnu::noinline]] Ref<Body> exchange(const AxisCut& from, const AxisCut& to) {
    const Shape piece = x_.shape.with(from.axis, from.padded()).with(to.axis, to.padded());
    const ShardPieces sent = dealt(to, piece), received(x_, piece, to.ranks);
    if (counted(dtensor_counts.all_to_all, piece)) group_.all_to_all(received.flat(), sent.flat());
    return joined(received, from, to.shape(x_.shape, rank_).with(from.axis, from.size));
  }

  /// A view if it can be.
  [[gnu::noinline]] Ref<Body> own_part(const AxisCut& to) {
    const ShardRange range = shard_range(to.size, to.ranks, rank_);
    if (to.blocks == 1) return Window{to.axis, range.start, range.length}.view(x_);
    Ref<Body> shard = room(to.shape(x_.shape, rank_));
    to.take(*shard, x_, rank_);
    return shard;
  }

  /// The shard as a term of a sum: in its place among zeros.
  [[gnu::noinline]] Ref<Body> among_zeros(const AxisCut& from) {
    Ref<Body> whole = zeros(x_.shape.with(from.axis, from.size));
    from.put(*whole, x_, rank_);
    return whole;
  }

  /// What gives `x` back when it is reduced.
  [[gnu::noinline]] Ref<Body> term(dist::Reduce op) {
    if (op == dist::Reduce::product) fail("DTensor", {"cannot turn a value into a Partial product."});
    return op == dist::Reduce::sum && rank_ != 0 ? zeros(x_.shape) : Ref<Body>::share(&x_);
  }

  /// Rank 0's `x`, in new memory.
  [[gnu::noinline]] Ref<Body> of_first_rank() {
    const AnyTensor copy(dense_copy(x_, x_.layout));
    if (counted(dtensor_counts.broadcast, x_.shape)) group_.broadcast(copy);
    return handle(copy);
  }

 private:
  /// Whether there is anything to send. The whole group gives the same answer.
  bool counted(Index& count, const Shape& piece) const {
    const bool runs = piece.numel() != 0 && !is_meta(x_);
    if (runs) ++count;
    return runs;
  }

  Ref<Body> room(const Shape& shape) const { return allocate(x_.dtype, shape, x_.layout, device_of(x_)); }

  Ref<Body> zeros(const Shape& shape) const { return allocate_zeros(x_.dtype, shape, x_.layout, device_of(x_)); }

  ShardPieces dealt(const AxisCut& to, const Shape& piece) const {
    ShardPieces pieces(x_, piece, to.ranks);
    if (piece.numel() * to.ranks != x_.shape.numel()) pieces.clear();
    for (Index rank = 0; rank < to.ranks; ++rank) to.take(*pieces.corner(rank, to.shape(x_.shape, rank)), x_, rank);
    return pieces;
  }

  Ref<Body> joined(const ShardPieces& pieces, const AxisCut& from, const Shape& shape) const {
    Ref<Body> whole = room(shape);
    for (Index rank = 0; rank < from.ranks; ++rank)
      from.put(*whole, *pieces.corner(rank, from.shape(shape, rank)), rank);
    return whole;
  }

  const dist::Group& group_;
  Body& x_;
  Index rank_;
};

/// One `value` for all the ranks that hold the same shard in `distribution`: the first one's.
[[gnu::noinline]] inline Ref<Body> agreed_by_replicas(Ref<Body> value, const Distribution& distribution) {
  for (int dim = 0; dim < distribution.mesh.dim(); ++dim) {
    if (!distribution.placements[dim].is_replicate()) continue;
    value = ShardTransfer(distribution.mesh.group(dim), *value).of_first_rank();
  }
  return value;
}

/// Replaces a few numbers by what `collective` makes of them. They go through `device`, which the group may need.
[[gnu::noinline]] inline void exchange_numbers(void* numbers, DType dtype, Index count, Device device,
                                               FunctionRef<Ref<Body>(Body&)> collective) {
  const Ref<Body> here = borrow(numbers, dtype, {count}, {1}, LayoutKind::contiguous);
  copy_elements(*here, *collective(*placed_on(*here, device.is_meta() ? Device::cpu() : device, true)));
}

}  // namespace detail

namespace dist {

/// How many collectives of each kind DTensors have run on this thread since the last call.
inline CollectiveCounts take_dtensor_counts() { return std::exchange(detail::dtensor_counts, {}); }

}  // namespace dist
}  // namespace weft
