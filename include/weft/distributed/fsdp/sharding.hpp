#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "weft/distributed/fsdp/options.hpp"
#include "weft/distributed/mesh.hpp"
#include "weft/tensor/parameter.hpp"

// How a module is cut. Each parameter is flattened in row-major order, and each rank holds one range of it.
namespace weft::detail::fsdp {

struct Member {
  std::string name;
  Shape shape;
  Index unit = 0;
  /// The length of the longest shard, to which a collective pads them all.
  Index chunk = 0;
  ShardRange range = {};
};

/// The members from `first` up to `end`, which travel together.
struct Unit {
  std::string name;
  Index first = 0, end = 0;
};

struct EngineLink : Counted {
  EngineLink* next_engine = nullptr;
};

/// What a module shares with its gradients and its clones.
struct Sharding : Counted {
  Sharding(dist::Group ranks, const dist::FSDPOptions& given) : group(std::move(ranks)), options(given) {}

  /// Where the whole of a shard is gathered.
  Device device_for(const Body& shard) const {
    return options.cpu_offload && device_of(shard).is_cpu() ? *options.device : device_of(shard);
  }

  /// The type in which elements of `dtype` travel.
  DType narrowed(DType dtype) const { return dtype == DType::f32 ? options.mixed_precision.narrow : dtype; }

  /// to = from, whatever their devices, of which one may be narrowed.
  [[gnu::noinline]] void carry(const Body& to, const Body& from) const {
    if (to.shape.numel() == 0) return;
    if (to.dtype == from.dtype) return copy_elements(to, from);
    if (device_of(to) == device_of(from)) return options.mixed_precision.convert(to, from);
    options.mixed_precision.convert(to, *placed_on(from, device_of(to), true));
  }

  const dist::Group group;
  dist::FSDPOptions options;
  Array<Member> members;
  Array<Unit> units;
  /// One for each copy of the module that has run. They own this, and take themselves off the list.
  EngineLink* engines = nullptr;
};

/// `width` columns of the first `count` rows of a contiguous matrix.
[[gnu::noinline]] inline Ref<Body> columns(const Body& matrix, Index first, Index width, Index count) {
  Ref<Body> result = window(matrix, first, {count, width});
  result->strides = matrix.strides;
  result->layout = LayoutKind::strided;
  return result;
}

[[gnu::noinline]] inline Ref<Body> in_rows(const Body& x) {
  return lies_as(x, LayoutKind::contiguous) ? detached(x) : dense_copy(x, LayoutKind::contiguous);
}

/// Which parameter a shard is a part of. A tensor that is whole has none.
struct Place {
  explicit operator bool() const { return static_cast<bool>(sharding); }
  const Member& member() const { return sharding->members[index]; }
  dist::Group group_for(std::string_view action) const {
    return sharding->group.labelled(concat({"FSDP ", action, " of ", member().name}));
  }
  friend bool operator==(const Place& a, const Place& b) {
    return a.sharding.get() == b.sharding.get() && a.index == b.index;
  }

  /// This rank's range of `whole`, which it may share memory with.
  [[gnu::noinline]] Ref<Body> cut(const Body& whole) const {
    return window(*in_rows(whole), member().range.start, {member().range.length});
  }

  /// A collective for one tensor, which is exact, and waits.
  [[gnu::noinline]] Ref<Body> gather(const Body& shard) const {
    const Device device = sharding->device_for(shard);
    const Index chunk = member().chunk;
    const AnyTensor own(allocate_zeros(shard.dtype, {chunk}, LayoutKind::contiguous, device));
    const AnyTensor all(allocate(shard.dtype, {sharding->group.size(), chunk}, LayoutKind::contiguous, device));
    sharding->carry(*window(body(own), 0, shard.shape), shard);
    group_for("gather").all_gather(all, own);
    return window(body(all), 0, member().shape);
  }

  /// The way back: this rank's range of the mean of the ranks' `whole`s.
  [[gnu::noinline]] Ref<Body> scatter(const Body& whole, Device home) const {
    const Index chunk = member().chunk;
    const Device device = device_of(whole);
    const AnyTensor all(allocate_zeros(whole.dtype, {sharding->group.size(), chunk}, LayoutKind::contiguous, device));
    const AnyTensor own(allocate(whole.dtype, {chunk}, LayoutKind::contiguous, device));
    sharding->carry(*window(body(all), 0, whole.shape), whole);
    group_for("reduction").reduce_scatter(own, all, dist::Reduce::avg);
    return placed_on(*window(body(own), 0, {member().range.length}), home, true);
  }

  Ref<Sharding> sharding;
  Index index = 0;
};

/// The parameters of one copy of a module, which are followed through conversions.
struct Shards {
  Body& parameter(Index member) const { return *identities[member]->body; }
  Body& operator[](Index member) const {
    if (!parameter(member).wrapped)
      fail("FSDP", {"'", sharding->members[member].name, "' has been converted, expected it to be sharded still."});
    return *parameter(member).wrapped->inner[0].body;
  }

  Ref<Sharding> sharding;
  Array<Ref<Identity>> identities;
};

}  // namespace weft::detail::fsdp
