#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "weft/distributed/fsdp/sharding.hpp"

namespace weft::detail::fsdp {

/// A shard as it was at some time.
struct Stamp {
  Stamp() = default;
  explicit Stamp(const Body& shard) : storage(shard.storage), version(shard.storage->version()) {}
  bool fits(const Body& shard) const { return storage.get() == shard.storage.get() && version == storage->version(); }

  Ref<Storage> storage;
  std::uint64_t version = 0;
};

/// The units that are whole on this rank, or on their way. When there are too many, the one used longest ago goes.
template <class List = std::vector<Index>>
class Residents {
 public:
  explicit Residents(const Shards& shards)
      : shards_(shards), sharding_(*shards.sharding), copies_(sharding_.units.size()) {}

  /// All the values of a member. Its unit is gathered if need be, and then those that came next the last time.
  Ref<Body> touch(Index member) {
    const Index unit = sharding_.members[member].unit, position = member - sharding_.units[unit].first;
    Copy& copy = copies_[unit];
    if (copy.stamps.size() != 0 && !copy.stamps[position].fits(shards_[member])) drop(unit);
    request(unit);
    unpack(unit);
    if (script_ != nullptr && (seen_.empty() || seen_.back() != unit)) prefetch_after(unit);
    return copy.values[position];
  }

  /// Until end_pass(), `script` has the units that such a pass touched the last time.
  void begin_pass(List& script) {
    script_ = &script;
    seen_.clear();
    on_script_ = true;
  }
  void end_pass(bool complete) noexcept {
    if (List* const script = std::exchange(script_, nullptr); script != nullptr && complete) script->swap(seen_);
  }

  void drop_all() noexcept {
    while (!recent_.empty()) drop(recent_.back());
  }

  /// The units in the order in which each was first gathered. The ranks agree on it, or that would have failed.
  const List& first_order() const { return first_order_; }

 private:
  struct Copy {
    /// Empty unless the unit is resident.
    Array<Stamp> stamps;
    /// A row from each rank, until it is unpacked into `values`.
    Ref<Body> rows;
    Array<Ref<Body>> values;
    dist::Work work;
    bool was_gathered = false;
  };

  void drop(Index unit) noexcept {
    copies_[unit] = {.stamps = {}, .rows = {}, .values = {}, .work = {}, .was_gathered = true};
    std::erase(recent_, unit);
  }

  void request(Index unit) {
    if (std::erase(recent_, unit) == 0) {
      if (std::ssize(recent_) >= sharding_.options.max_resident_units) drop(recent_.front());
      start_gather(unit);
    }
    recent_.push_back(unit);
  }

  void prefetch_after(Index unit) {
    const List& script = *script_;
    on_script_ = on_script_ && seen_.size() < script.size() && script[seen_.size()] == unit;
    seen_.push_back(unit);
    const std::size_t end =
        std::min(script.size(), seen_.size() + static_cast<std::size_t>(sharding_.options.prefetch));
    for (std::size_t next = seen_.size(); on_script_ && next < end; ++next) request(script[next]);
  }

  void start_gather(Index index) {
    const Unit& unit = sharding_.units[index];
    Copy& copy = copies_[index];
    Index width = 0;
    for (Index k = unit.first; k < unit.end; ++k) width += sharding_.members[k].chunk;
    const DType dtype = sharding_.narrowed(shards_[unit.first].dtype);
    const Device device = sharding_.device_for(shards_[unit.first]);
    const AnyTensor own(allocate_zeros(dtype, {width}, LayoutKind::contiguous, device));
    Array<Stamp> stamps(unit.end - unit.first);
    for (Index k = unit.first, offset = 0; k < unit.end; offset += sharding_.members[k++].chunk) {
      sharding_.carry(*window(body(own), offset, shards_[k].shape), shards_[k]);
      stamps[k - unit.first] = Stamp(shards_[k]);
    }
    copy.rows = allocate(dtype, {sharding_.group.size(), width}, LayoutKind::contiguous, device);
    copy.work = sharding_.group.labelled(unit.name).all_gather_async(AnyTensor(copy.rows), own);
    copy.stamps = std::move(stamps);
    if (!std::exchange(copy.was_gathered, true)) first_order_.push_back(index);
  }

  void unpack(Index index) {
    const Unit& unit = sharding_.units[index];
    Copy& copy = copies_[index];
    if (!copy.rows) return;
    copy.work.wait();
    const Index ranks = sharding_.group.size();
    Array<Ref<Body>> values(unit.end - unit.first);
    for (Index k = unit.first, offset = 0; k < unit.end; offset += sharding_.members[k++].chunk) {
      const Member& member = sharding_.members[k];
      const Ref<Body> padded =
          allocate(shards_[k].dtype, {ranks, member.chunk}, LayoutKind::contiguous, device_of(*copy.rows));
      sharding_.carry(*padded, *columns(*copy.rows, offset, member.chunk, ranks));
      values[k - unit.first] = window(*padded, 0, member.shape);
    }
    copy.values = std::move(values);
    copy.rows = {};
    copy.work = {};
  }

  const Shards& shards_;
  const Sharding& sharding_;
  Array<Copy> copies_;
  /// The resident units, with the latest last.
  List recent_;
  List first_order_, seen_;
  List* script_ = nullptr;
  bool on_script_ = false;
};

}  // namespace weft::detail::fsdp
