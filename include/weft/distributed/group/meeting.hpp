#pragma once

#include <cstddef>
#include <cstring>

#include "weft/distributed/group/line.hpp"
#include "weft/distributed/group/route.hpp"

namespace weft::detail {

/// One collective as one rank carries it out, with all the memory that the transport is shown.
///
/// Each piece goes straight to the rank that needs it. That moves as few bytes as a ring does, in fewer steps, and
/// lets one rank add up each element in rank order, so that it is rounded once and has the same bits everywhere.
class Meeting : public Counted {
 public:
  Meeting(const Line& line, const Header& call) : line_(line), headers_(line.size()), me_(line.place()) {
    headers_[me_] = call;
  }

  void agree() const { line_.agree(headers_); }

  /// For host tensors that are not empty.
  void move_elements(const Route& route) {
    route_ = route;
    if (route.source) copy_elements(*route.in, *route.source);
    move_bytes(bytes_of(*route.out), bytes_of(*route.in));
    if (route.target) copy_elements(*route.target, *route.out);
  }

  /// Joins the members' GPUs, of which `device` is this rank's.
  Ref<gpu::Communicator> connect(Device device) {
    gpu::Collectives& table = gpu::table<gpu::Collectives>();
    if (me_ == 0) invitation_ = table.invite();
    broadcast({invitation_.bytes, sizeof invitation_.bytes}, 0);
    Transport& transport = line_.transport();
    return table.connect(invitation_, me_, line_.size(), device, transport, concat({"rank ", transport.rank}));
  }

 private:
  /// How much a reduction receives in one step: few steps, and still in the cache when it is added up.
  static constexpr Index step_bytes = Index{1} << 20, least_slice_bytes = Index{1} << 16;

  const Header& call() const { return headers_[me_]; }
  void exchange(FunctionRef<Bytes(int)> to, FunctionRef<Bytes(int)> from) const { line_.exchange(call(), to, from); }

  void move_bytes(Bytes to, Bytes from) {
    switch (call().kind) {
      case Collective::all_reduce:
        reduce(piece(to, me_), from);
        return gather(to);
      case Collective::reduce_scatter:
        return reduce(to, from);
      case Collective::all_gather:
      case Collective::split:
        copy(piece(to, me_), from);
        return gather(to);
      case Collective::all_to_all:
        copy(piece(to, me_), piece(from, me_));
        return exchange([&](int peer) { return piece(from, peer); }, [&](int peer) { return piece(to, peer); });
      default:
        if (me_ == call().root) copy(to, from);
        return broadcast(to, call().root);
    }
  }

  static Bytes bytes_of(const Body& body) { return {body.data(), body.shape.numel() * size_of(body.dtype)}; }

  static Bytes part(Bytes whole, Index start, Index length) {
    start = smaller(start, whole.size);
    return {whole.data + start, smaller(length, whole.size - start)};
  }

  /// The share of the rank at `place`. The last ones may be short or empty.
  Bytes piece(Bytes whole, int place) const {
    const Index length = round_up(ceil_div(whole.size, line_.size()), size_of(call().dtype));
    return part(whole, place * length, length);
  }

  static void copy(Bytes to, Bytes from) {
    if (to.data != from.data) std::memcpy(to.data, from.data, static_cast<std::size_t>(to.size));
  }

  /// Everyone's piece of `whole` to everyone.
  void gather(Bytes whole) const {
    exchange([&](int /*peer*/) { return piece(whole, me_); }, [&](int peer) { return piece(whole, peer); });
  }

  /// This rank's piece of every rank's `whole`, combined into `result`.
  void reduce(Bytes result, Bytes whole) {
    const int ranks = line_.size();
    const Index longest = piece(whole, 0).size;
    const Index slice = smaller(longest, larger(step_bytes / larger(ranks - 1, 1) / 64 * 64, least_slice_bytes));
    received_ = allocate(DType::u8, {ranks - 1, slice}, LayoutKind::contiguous);
    const Array<std::byte*> parts(ranks);
    for (int peer = 0; peer < ranks; ++peer) parts[peer] = received_->data() + (peer > me_ ? peer - 1 : peer) * slice;
    for (Index at = 0; at < longest; at += slice) {
      const auto slice_of = [&](int place) { return part(piece(whole, place), at, slice); };
      const Bytes own = slice_of(me_);
      exchange(slice_of, [&](int peer) { return Bytes{parts[peer], own.size}; });
      parts[me_] = own.data;
      line_.transport().combine(call().op, call().dtype, part(result, at, slice).data, parts.begin(), ranks,
                                own.size / size_of(call().dtype));
    }
  }

  /// Something large is dealt out in pieces, which the others pass around, so that the root sends twice its size at
  /// most.
  void broadcast(Bytes whole, int root) const {
    const bool in_pieces = line_.size() > 2 && whole.size >= step_bytes;
    const auto dealt = [&](int place) { return in_pieces ? piece(whole, place) : whole; };
    exchange([&](int peer) { return me_ == root ? dealt(peer) : Bytes(); },
             [&](int peer) { return peer == root ? dealt(me_) : Bytes(); });
    if (!in_pieces) return;
    exchange([&](int peer) { return peer == root ? Bytes() : piece(whole, me_); },
             [&](int peer) { return me_ == root ? Bytes() : piece(whole, peer); });
  }

  const Line& line_;
  Array<Header> headers_;
  int me_;
  Route route_;
  Ref<Body> received_;
  gpu::Collectives::Invitation invitation_{};
};

}  // namespace weft::detail
