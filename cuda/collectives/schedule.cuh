#pragma once

#include <cstddef>

#include "collectives/connection.cuh"
#include "collectives/kernels.cuh"

namespace weft::detail::gpu::collectives {

/// NCCL rounds 16-bit sums at every hop, and its extrema drop NaN. For those, it only moves the elements.
inline bool reduces_by_hand(Collective kind, dist::Reduce op, DType dtype) {
  const bool extremum = op == dist::Reduce::min || op == dist::Reduce::max;
  return reduces(kind) && is_floating(dtype) && (size_of(dtype) == 2 || extremum);
}

/// Queues one exchange on a stream, as NCCL calls and kernels.
class Schedule {
 public:
  Schedule(Connection& connection, cudaStream_t side, int rank, int ranks, const Exchange& exchange)
      : connection_(connection), side_(side), rank_(rank), ranks_(ranks), call_(exchange) {}

  void enqueue() const {
    if (call_.source.defined) copy(call_.in, call_.source);
    if (reduces_by_hand(call_.kind, call_.op, call_.in.dtype)) {
      reduce_by_hand();
    } else if (call_.kind == Collective::all_to_all) {
      trade([&](int peer) { return piece(call_.in, peer); }, [&](int peer) { return piece(call_.out, peer); });
    } else {
      connection_.launch(call_.description, [&](ncclComm_t handle) { return call_nccl(handle); });
      // NCCL's own average scales each term, which rounds differently.
      if (call_.op == dist::Reduce::avg) combine(whole(call_.out), whole(call_.out), 1);
    }
    // After an abort the caller's tensor is left alone, as far as it can be.
    if (call_.target.defined && connection_.fault().empty()) copy(call_.target, call_.out);
  }

 private:
  struct Span {
    void* data;
    Index count;
  };

  std::size_t bytes(Span span) const { return static_cast<std::size_t>(span.count * size_of(call_.in.dtype)); }
  static Span whole(const View& view) { return {view.data, view.shape.numel()}; }

  /// The share of `rank`. The last ones may be short or empty.
  Span piece(const View& view, int rank) const {
    const Index total = view.shape.numel(), length = ceil_div(total, ranks_), start = smaller(rank * length, total);
    return {static_cast<std::byte*>(view.data) + start * size_of(view.dtype), smaller(length, total - start)};
  }

  ncclResult_t call_nccl(ncclComm_t handle) const {
    const Span in = whole(call_.in), out = whole(call_.out);
    const auto count = static_cast<std::size_t>(out.count);
    switch (call_.kind) {
      case Collective::all_reduce:
        return ncclAllReduce(in.data, out.data, count, nccl_type(), nccl_op(), handle, side_);
      case Collective::reduce_scatter:
        return ncclReduceScatter(in.data, out.data, count, nccl_type(), nccl_op(), handle, side_);
      case Collective::all_gather:
        return ncclAllGather(in.data, out.data, bytes(in), ncclUint8, handle, side_);
      default:
        return ncclBroadcast(in.data, out.data, bytes(out), ncclUint8, call_.root, handle, side_);
    }
  }

  ncclDataType_t nccl_type() const {
    const DType dtype = call_.in.dtype;
    if (is_floating(dtype)) return dtype == DType::f32 ? ncclFloat32 : ncclFloat64;
    return dtype == DType::i64 ? ncclInt64 : dtype == DType::i32 ? ncclInt32 : ncclUint8;
  }

  /// NCCL has no bool. Its bytes are 0 or 1, and would not stay so in a sum.
  ncclRedOp_t nccl_op() const {
    if (call_.op == dist::Reduce::min || call_.op == dist::Reduce::max) {
      return call_.op == dist::Reduce::min ? ncclMin : ncclMax;
    }
    if (call_.op == dist::Reduce::product) return ncclProd;
    return call_.in.dtype == DType::boolean ? ncclMax : ncclSum;
  }

  /// Sends `to(k)` to each rank k, this one too, and receives `from(k)`.
  template <class To, class From>
  void trade(const To& to, const From& from) const {
    connection_.launch(call_.description, [&](ncclComm_t handle) {
      for (int peer = 0; peer < ranks_; ++peer) {
        const Span sent = to(peer), received = from(peer);
        for (const ncclResult_t result : {ncclSend(sent.data, bytes(sent), ncclUint8, peer, handle, side_),
                                          ncclRecv(received.data, bytes(received), ncclUint8, peer, handle, side_)}) {
          if (result != ncclSuccess && result != ncclInProgress) return result;
        }
      }
      return ncclSuccess;
    });
  }

  /// Each rank collects its piece from all, and combines it.
  void reduce_by_hand() const {
    const Index count = piece(call_.in, rank_).count;
    const auto slot = [&](int peer) { return Span{piece(call_.workspace, peer).data, count}; };
    trade([&](int peer) { return piece(call_.in, peer); }, slot);
    if (call_.kind == Collective::reduce_scatter) return combine(whole(call_.out), piece(call_.workspace, 0), ranks_);
    combine(slot(0), piece(call_.workspace, 0), ranks_);
    trade([&](int /*peer*/) { return slot(0); }, [&](int peer) { return piece(call_.out, peer); });
  }

  /// The other parts follow `first`.
  void combine(Span out, Span first, int part_count) const {
    visit_floating(call_.in.dtype, [&]<class T>(T) {
      for_each_on(side_, out.count,
                  Combine<T>{pointer<T>(out.data), pointer<T>(first.data), first.count, part_count, call_.op, ranks_});
    });
  }

  void copy(const View& to, const View& from) const {
    visit_word(size_of(to.dtype), [&]<class Word>(Word) {
      for_each_on(side_, to.shape.numel(),
                  Restride<Word>{pointer<Word>(to), pointer<Word>(from), to.shape, to.strides, from.strides});
    });
  }

  Connection& connection_;
  cudaStream_t side_;
  int rank_, ranks_;
  const Exchange& call_;
};

}  // namespace weft::detail::gpu::collectives
