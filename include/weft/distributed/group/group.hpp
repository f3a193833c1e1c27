#pragma once

#include <string>
#include <utility>

#include "weft/distributed/group/start.hpp"
#include "weft/tensor/any_tensor.hpp"

namespace weft {
namespace detail {
struct GroupAccess;
}

namespace dist {

/// A collective that is under way. Leave its tensors alone until it is done. The last copy waits before it goes.
class Work {
 public:
  /// One that is done.
  Work() = default;

  /// Throws the collective's Error, each time that it is called. On a GPU it waits only until all ranks have made the
  /// call, and puts the device's later work after it.
  void wait() const {
    if (pending_) pending_->wait();
  }
  /// Whether it has ended, well or badly.
  bool done() const { return !pending_ || pending_->done(); }

 private:
  friend class Group;

  explicit Work(detail::Ref<detail::Pending> pending) : pending_(std::move(pending)) {}

  detail::Ref<detail::Pending> pending_;
};

/// One rank's handle to a set of ranks, from `spawn`, `init` or `split`. All of them must call the same collectives in
/// the same order; if not, or if one is lost, each gets an Error. The methods work in place, on plain tensors of any
/// type, layout and device, and like other in-place ops they are never recorded. collectives.hpp has those that are.
class Group {
  using Kind = detail::Collective;

 public:
  /// No group, until one is assigned.
  Group() = default;

  int rank() const { return line().place(); }
  int size() const { return line().size(); }

  /// Whether both are handles to one group, whatever their labels.
  friend bool operator==(const Group& a, const Group& b) { return a.state_.get() == b.state_.get(); }

  /// The same group, with a text that the ranks must agree on too, and that errors quote.
  Group labelled(std::string label) const {
    Group result = *this;
    result.label_ = std::move(label);
    return result;
  }

  /// Replaces `x` with the ranks' `x`s combined.
  void all_reduce(const TensorBase& x, Reduce op = Reduce::sum) const { run({Kind::all_reduce, &x, &x, op}); }
  /// Replaces `x` with that of `root`.
  void broadcast(const TensorBase& x, int root = 0) const { run({Kind::broadcast, &x, &x, {}, root}); }
  /// `out` gets the ranks' `in`s, joined or stacked along axis 0.
  void all_gather(const TensorBase& out, const TensorBase& in) const { run({Kind::all_gather, &out, &in}); }
  /// `out` gets this rank's piece, along axis 0, of the ranks' `in`s combined.
  void reduce_scatter(const TensorBase& out, const TensorBase& in, Reduce op = Reduce::sum) const {
    run({Kind::reduce_scatter, &out, &in, op});
  }
  /// Piece k of `out`, along axis 0, gets this rank's piece of rank k's `in`.
  void all_to_all(const TensorBase& out, const TensorBase& in) const { run({Kind::all_to_all, &out, &in}); }
  /// Returns once rank `to` has received. Sends to one rank arrive in order, and wait for no other call.
  void send(const TensorBase& x, int to) const { run({Kind::send, &x, &x, {}, to}); }
  /// Replaces `x` with what rank `from` sends.
  void receive(const TensorBase& x, int from) const { run({Kind::receive, &x, &x, {}, from}); }
  /// Returns once every rank has called it.
  void barrier() const { run({Kind::barrier}); }

  /// The same calls, which run on the group's communication thread.
  [[nodiscard]] Work all_reduce_async(const TensorBase& x, Reduce op = Reduce::sum) const {
    return start({Kind::all_reduce, &x, &x, op});
  }
  [[nodiscard]] Work broadcast_async(const TensorBase& x, int root = 0) const {
    return start({Kind::broadcast, &x, &x, {}, root});
  }
  [[nodiscard]] Work all_gather_async(const TensorBase& out, const TensorBase& in) const {
    return start({Kind::all_gather, &out, &in});
  }
  [[nodiscard]] Work reduce_scatter_async(const TensorBase& out, const TensorBase& in, Reduce op = Reduce::sum) const {
    return start({Kind::reduce_scatter, &out, &in, op});
  }
  [[nodiscard]] Work all_to_all_async(const TensorBase& out, const TensorBase& in) const {
    return start({Kind::all_to_all, &out, &in});
  }
  [[nodiscard]] Work send_async(const TensorBase& x, int to) const { return start({Kind::send, &x, &x, {}, to}); }
  [[nodiscard]] Work receive_async(const TensorBase& x, int from) const {
    return start({Kind::receive, &x, &x, {}, from});
  }
  [[nodiscard]] Work barrier_async() const { return start({Kind::barrier}); }

  /// A collective that gives each rank the group of those with its `color`, in the order of `key` and then of rank.
  Group split(int color, int key) const {
    struct Wish {
      int color, key, tag;
    };
    const AnyTensor own(detail::allocate(DType::i32, {3}, LayoutKind::contiguous));
    const AnyTensor all(detail::allocate(DType::i32, {size(), 3}, LayoutKind::contiguous));
    *static_cast<Wish*>(own.data()) = {color, key, line().transport().take_tags()};
    run({Kind::split, &all, &own});
    const Wish* wishes = static_cast<const Wish*>(all.data());
    const auto place_of = [&](int member) {
      int before = 0;
      for (int k = 0; k < size(); ++k) {
        const bool earlier = wishes[k].key == wishes[member].key ? k < member : wishes[k].key < wishes[member].key;
        before += wishes[k].color == color && earlier ? 1 : 0;
      }
      return before;
    };
    int count = 0;
    for (int k = 0; k < size(); ++k) count += wishes[k].color == color ? 1 : 0;
    detail::Array<detail::Member> members(count);
    for (int k = 0; k < size(); ++k) {
      if (wishes[k].color == color) members[place_of(k)] = {line().member(k).rank, wishes[k].tag};
    }
    return Group({detail::Ref<detail::Transport>::share(&line().transport()), std::move(members), place_of(rank())});
  }

 private:
  friend detail::GroupAccess;

  explicit Group(detail::Line members) : state_(new detail::GroupState(std::move(members))) {}

  detail::GroupState& state() const {
    if (!state_) detail::fail("Group", {"got an empty group, expected one from dist::spawn, dist::init or split."});
    return *state_;
  }
  const detail::Line& line() const { return state().together->line; }

  Work start(const detail::CollectiveCall& call, bool blocking = false) const {
    return Work(detail::start_collective(state(), label_, call, blocking));
  }
  void run(const detail::CollectiveCall& call) const { start(call, true).wait(); }

  detail::Ref<detail::GroupState> state_;
  std::string label_;
};

}  // namespace dist

struct detail::GroupAccess {
  /// All the ranks of a transport.
  static dist::Group world(const Ref<Transport>& transport) {
    Array<Member> members(transport->size);
    for (int rank = 0; rank < transport->size; ++rank) members[rank].rank = rank;
    return dist::Group(Line(transport, std::move(members), transport->rank));
  }

  static void run(const dist::Group& group, const CollectiveCall& call) { group.run(call); }
  static const Line& line(const dist::Group& group) { return group.line(); }
};

}  // namespace weft
