#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/distributed/fsdp/sharding.hpp"
#include "weft/nn/traversal.hpp"

namespace weft::detail::fsdp {

inline constexpr std::string_view sharding_op = "fully_shard";

/// Cuts a module into units as it is walked, inner modules first. A tied parameter goes where its first name is.
template <class Key = const Body*, class Units = std::vector<Unit>>
class Planner {
 public:
  explicit Planner(const dist::FSDPOptions& options) : options_(options), matched_(options.unit_types.count) {}

  void enter(const Reflected auto& /*module*/) { starts_.push_back({loose_.size()}); }
  template <Reflected X>
  void leave(const X& /*module*/) {
    judge(&type_id<X>);
  }
  template <class X>
  void tensor(const Trail& trail, const X& x) {
    add(to_string(trail), body(x), ParameterHandle<X>);
  }

  /// After the walk.
  Ref<Sharding> finish(const dist::Group& group) {
    close_unit(0, "the root");
    if (members_.empty()) fail(sharding_op, {"the module has no parameters, expected at least one."});
    for (Index k = 0; k < matched_.size(); ++k) {
      if (matched_[k]) continue;
      fail(sharding_op,
           {"type ", k, " of 'unit_types' matches nothing, expected that of a sub-module, such as ", "Block<float>."});
    }
    const Body& first = *members_[0].tensor;
    if (options_.mixed_precision.convert != nullptr && first.dtype != DType::f32)
      fail(sharding_op, {"the parameters hold ", first.dtype, ", expected f32 for 'mixed_precision'."});
    Ref<Sharding> sharding(new Sharding(group, options_));
    sharding->options.device = options_.device.value_or(is_meta(first) ? Device::cpu() : device_of(first));
    sharding->units = Array<Unit>(std::ssize(units_));
    sharding->members = Array<Member>(std::ssize(members_));
    for (Index unit = 0; unit < sharding->units.size(); ++unit) {
      sharding->units[unit] = units_[unit];
      for (Index k = units_[unit].first; k < units_[unit].end; ++k) {
        const Shape& shape = members_[k].tensor->shape;
        sharding->members[k] = {members_[k].name, shape, unit, ceil_div(shape.numel(), Index{group.size()}),
                                shard_range(shape.numel(), group.size(), group.rank())};
        index_of[members_[k].tensor] = k;
      }
    }
    return sharding;
  }

  /// Each parameter's place among the members.
  std::map<Key, Index> index_of;
  bool on_meta = false;

 private:
  struct Found {
    std::string name;
    Key tensor;
  };
  struct Start {
    std::size_t position;
  };

  [[gnu::noinline]] void add(const std::string& name, const Body& x, bool is_parameter) {
    if (x.wrapped) fail(sharding_op, {"'", name, "' is a ", subclass_name(x), ", expected a plain tensor."});
    if (std::exchange(has_tensors_, true) && is_meta(x) != on_meta)
      fail(sharding_op, {"'", name, "' is on ", device_of(x), ", expected all tensors or none on the meta device."});
    on_meta = is_meta(x);
    if (!is_parameter) return;
    const Body& other = index_of.empty() ? x : *index_of.begin()->first;
    if (x.dtype != other.dtype || device_of(x) != device_of(other)) {
      fail(sharding_op, {"'", name, "' holds ", x.dtype, " on ", device_of(x), ", expected ", other.dtype, " on ",
                         device_of(other), ", as the parameters before it do."});
    }
    if (index_of.emplace(&x, 0).second) loose_.push_back({name, &x});
  }

  [[gnu::noinline]] void judge(const void* type) {
    const std::size_t start = starts_.back().position;
    starts_.pop_back();
    Index elements = 0;
    for (std::size_t k = start; k < loose_.size(); ++k) elements += loose_[k].tensor->shape.numel();
    bool is_unit = options_.min_unit_elements && elements >= *options_.min_unit_elements;
    for (Index k = 0; k < matched_.size(); ++k) {
      if (options_.unit_types.ids[k] == type) is_unit = matched_[k] = true;
    }
    if (is_unit && start < loose_.size()) close_unit(start, shared_path(loose_[start].name, loose_.back().name));
  }

  /// "a.b.weight" and "a.b.c.bias" share "a.b".
  static std::string shared_path(const std::string& a, const std::string& b) {
    std::size_t length = 0;
    for (std::size_t k = 0; k < a.size() && k < b.size() && a[k] == b[k]; ++k) {
      if (a[k] == '.') length = k;
    }
    return length == 0 ? "the root" : a.substr(0, length);
  }

  void close_unit(std::size_t start, std::string_view path) {
    if (start == loose_.size()) return;
    const Index first = std::ssize(members_);
    for (std::size_t k = start; k < loose_.size(); ++k) members_.push_back(std::move(loose_[k]));
    loose_.resize(start);
    units_.push_back({concat({"FSDP unit ", units_.size(), " (", path, ")"}), first, std::ssize(members_)});
  }

  const dist::FSDPOptions& options_;
  Array<bool> matched_;
  /// Parameters that are in no unit yet, and where those of each open module start.
  std::vector<Found> loose_;
  std::vector<Start> starts_;
  std::vector<Found> members_;
  Units units_;
  bool has_tensors_ = false;
};

}  // namespace weft::detail::fsdp
