#pragma once

#include <mutex>
#include <string_view>
#include <utility>

#include "weft/distributed/group/job.hpp"

// From a call to a job: the checks that a rank can make alone.
namespace weft::detail {

/// What the handles of one group share on one rank.
class GroupState : public Counted {
 public:
  explicit GroupState(Line line) : together(new Lane(std::move(line))) {}

  const Ref<Lane> together;

  /// Sends to `peer`, and receives from it, each have a lane, so that they hold up nothing else. There a send is a
  /// broadcast from place 0.
  Ref<Lane> pair(int peer, bool sending) {
    const Line& line = together->line;
    const std::lock_guard lock(mutex_);
    if (pairs_.size() == 0) pairs_ = Array<Ref<Lane>>(2 * Index{line.size()});
    Ref<Lane>& lane = pairs_[2 * peer + (sending ? 0 : 1)];
    if (lane) return lane;
    Array<Member> ends(2);
    ends[0] = line.member(sending ? line.place() : peer);
    ends[1] = line.member(sending ? peer : line.place());
    ends[0].tag += 1;
    ends[1].tag += 2;
    return lane = Ref(new Lane(Line(Ref<Transport>::share(&line.transport()), std::move(ends), sending ? 0 : 1)));
  }

 private:
  std::mutex mutex_;
  Array<Ref<Lane>> pairs_;
};

/// A collective's arguments. One that works in place has the same tensor twice.
struct CollectiveCall {
  Collective kind;
  const TensorBase* out = nullptr;
  const TensorBase* in = nullptr;
  dist::Reduce op = dist::Reduce::sum;
  /// A broadcast's root, or the other end of a send or a receive.
  int peer = 0;
};

inline void check_rank(std::string_view op, std::string_view name, int rank, int ranks) {
  if (rank < 0 || rank >= ranks) fail(op, {"'", name, "' is ", rank, ", expected a rank from 0 to ", ranks - 1, "."});
}

/// Throws unless `whole` is `ranks` of `piece`, stacked or joined along axis 0.
inline void check_pieces(std::string_view op, std::string_view name, const Shape& whole, const Shape& piece,
                         int ranks) {
  if (whole.rank() > piece.rank() && whole[0] == ranks && whole.erased(0) == piece) return;
  check_shape(op, name, whole, piece.empty() ? Shape{ranks} : piece.with(0, piece[0] * ranks),
              "It has a piece for each rank along axis 0.");
}

[[gnu::noinline]] inline void check_collective(const CollectiveCall& call, int ranks) {
  const std::string_view op = to_string(call.kind);
  const Body &out = body(*call.out), &in = body(*call.in);
  if (out.wrapped || in.wrapped) fail(op, {"got a wrapper, expected a plain tensor.\nUse unwrap, or to_local."});
  if (out.dtype != in.dtype) fail(op, {"'out' holds ", out.dtype, ", expected ", in.dtype, ", as 'in' does."});
  if (device_of(out) != device_of(in)) {
    fail(op, {"'out' is on ", device_of(out), ", expected ", device_of(in), ", as 'in' is."});
  }
  if (call.op == dist::Reduce::avg && !is_floating(in.dtype)) {
    fail(op, {"'op' is avg and the tensor holds ", in.dtype, ", expected a floating type.\nUse cast<float>, or sum."});
  }
  if (call.kind == Collective::broadcast) check_rank(op, "root", call.peer, ranks);
  if (call.kind == Collective::all_gather) check_pieces(op, "out", out.shape, in.shape, ranks);
  if (call.kind == Collective::reduce_scatter) check_pieces(op, "in", in.shape, out.shape, ranks);
  if (call.kind == Collective::all_to_all) {
    if (in.shape.empty() || in.shape[0] % ranks != 0) {
      fail(op, {"'in' has shape ", in.shape, ", expected a multiple of the ", ranks, " ranks along axis 0."});
    }
    check_shape(op, "out", out.shape, in.shape);
  }
  if (call.kind == Collective::send) return;
  if (&in != &out) check_source(op, in);
  begin_write(op, out);
}

inline Ref<Lane> lane_for(GroupState& group, const CollectiveCall& call) {
  if (!is_pairwise(call.kind)) return group.together;
  const Line& line = group.together->line;
  const bool sending = call.kind == Collective::send;
  const std::string_view op = to_string(call.kind), name = sending ? "to" : "from";
  check_rank(op, name, call.peer, line.size());
  if (call.peer == line.place()) fail(op, {"'", name, "' is ", call.peer, ", expected another rank than this one."});
  return group.pair(call.peer, sending);
}

/// The one way in for every collective. Gives null for meta tensors, which are checked and go nowhere.
[[gnu::noinline]] inline Ref<Pending> start_collective(GroupState& group, std::string_view label,
                                                       const CollectiveCall& call, bool blocking) {
  // Those that a graph may defer come here from their op's forward, when nothing is being recorded.
  run_pending(to_string(call.kind), "is a collective that works in place");
  const Ref<Lane> lane = lane_for(group, call);
  Header header;
  header.kind = call.kind;
  header.op = call.op;
  header.root = call.kind == Collective::broadcast ? call.peer : 0;
  header.set_label(label);
  const bool on_meta = call.in != nullptr && call.in->defined() && call.in->device().is_meta();
  if (!on_meta) header.sequence = lane->calls.fetch_add(1) + 1;
  Route route;
  if (call.in != nullptr) {
    check_collective(call, group.together->line.size());
    if (on_meta) return {};
    // Detached, so that the communication thread never lets go of a graph.
    const Ref<Body> out = detached(body(*call.out)), in = call.in->is_same(*call.out) ? out : detached(body(*call.in));
    header.dtype = in->dtype;
    header.shape = in->shape;
    header.on_gpu = is_on_gpu(*in);
    if (in->shape.numel() != 0) route = Route(header, lane->line.place(), out, in);
  }
  return Ref(new Pending(lane, new Job(*lane, header, std::move(route)), blocking));
}

}  // namespace weft::detail
