#pragma once

#include "weft/distributed/group/header.hpp"
#include "weft/tensor/in_place.hpp"

namespace weft::detail {

/// The memory that a collective works on. Elements travel in row-major order, so ranks need not agree on a layout, and
/// a tensor that lies otherwise goes through a copy.
struct Route {
  /// Row-major. They are apart, or the smaller is this rank's piece of the other.
  Ref<Body> out, in;
  /// Unless null, `source` must be copied to `in` first, and `out` to `target` last.
  Ref<Body> source, target;

  Route() = default;

  /// `place` is this rank's. A call that works in place gives one body twice.
  [[gnu::noinline]] Route(const Header& call, int place, const Ref<Body>& to, const Ref<Body>& from) {
    const bool in_place = to.get() == from.get(),
               broadcasts = call.kind == Collective::broadcast || is_pairwise(call.kind);
    const bool reads = !broadcasts || place == call.root, writes = !broadcasts || place != call.root || !in_place;
    out = is_row_major(*to) ? to : room_for(*to);
    if (!reads || (in_place && call.kind != Collective::all_to_all)) {
      in = out;
    } else {
      in = is_row_major(*from) && !clash(call.kind, place, *out, *from) ? from : room_for(*from);
    }
    if (reads && in.get() != from.get()) source = from;
    if (writes && out.get() != to.get()) target = to;
  }

 private:
  static bool is_row_major(const Body& body) { return lies_as(body, LayoutKind::contiguous); }
  static Ref<Body> room_for(const Body& like) {
    return allocate(like.dtype, like.shape, LayoutKind::contiguous, device_of(like));
  }

  /// Whether writing `out` would spoil `in` before it has been read.
  static bool clash(Collective kind, int place, const Body& out, const Body& in) {
    if (!may_overlap(out, in)) return false;
    const Index before = place * smaller(out.shape.numel(), in.shape.numel()) * size_of(in.dtype);
    if (kind == Collective::all_gather) return in.address() != out.address() + before;
    return kind != Collective::reduce_scatter || out.address() != in.address() + before;
  }
};

}  // namespace weft::detail
