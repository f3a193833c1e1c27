#pragma once

#include <concepts>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "weft/distributed/dtensor/plan.hpp"
#include "weft/distributed/dtensor/tensors.hpp"
#include "weft/nn/cast.hpp"

namespace weft {
namespace detail {

/// Works out where each tensor of a module goes, and then deals out what a conversion makes of it.
template <class Plan = dist::Plan, class Key = const Body*>
class ModuleDealer {
 public:
  static constexpr std::string_view op = "distribute_module";

  ModuleDealer(const dist::DeviceMesh& mesh, const Plan& plan)
      : mesh_(mesh), plan_(plan), used_(static_cast<Index>(plan.size())) {}

  /// A first walk reads the plan. What it says of one name of a tied tensor goes for all.
  [[gnu::noinline]] void tensor(const Trail& trail, const TensorBase& x) {
    const std::string name = to_string(trail);
    if (body(x).wrapped) fail(op, {"'", name, "' is a ", subclass_name(body(x)), ", expected a plain tensor."});
    const auto [found, is_new] = entries_.try_emplace(&body(x));
    Entry& entry = found->second;
    if (is_new) entry = {name, dist::Placements::replicated(mesh_.shape().rank())};
    for (Index k = 0; k < used_.size(); ++k) {
      const dist::Placement wanted = plan_[k].placement_of(name);
      if (!wanted.is_shard()) continue;
      used_[k] = true;
      const std::string where = concat({op, ": '", name, "'"});
      const int dim = wrap_axis(where, plan_[k].mesh_dim(), mesh_.dim());
      const dist::Placement earlier = std::exchange(entry.placements[dim], wanted);
      entry.placements = checked_distribution(where, mesh_, entry.placements, x.shape()).placements;
      if (earlier.is_shard() && earlier != entry.placements[dim]) {
        fail(op, {"the plan makes '", name, "' both ", earlier, " and ", wanted,
                  ", expected one placement for it and for all that are tied to it."});
      }
    }
  }

  void check_plan() const {
    for (Index k = 0; k < used_.size(); ++k) {
      if (!used_[k]) fail(op, {"the plan's '", plan_[k].name(), "' matches nothing, expected a name in the module."});
    }
  }

  template <class T, class L>
  Ref<Body> operator()(const TensorBase& old, const Tensor<T, L>& value) {
    if constexpr (std::same_as<L, wrapper<dist::DTensor>>) {
      Entry& entry = entries_.at(&body(old));
      entry.dealt = true;
      return handle(dealt_out(op, unwrap(value).local, {mesh_, entry.placements, value.shape()}));
    } else {
      return handle(value);
    }
  }

  /// Before the conversion commits.
  void check() const {
    for (const auto& [tensor, entry] : entries_) {
      if (entry.dealt || entry.placements == dist::Placements::replicated(mesh_.dim())) continue;
      fail(op, {"the plan cuts '", entry.name, "', whose type stays plain, expected one that follows the module's P."});
    }
  }

 private:
  struct Entry {
    std::string name;
    dist::Placements placements;
    bool dealt = false;
  };

  const dist::DeviceMesh& mesh_;
  const Plan& plan_;
  Array<bool> used_;
  std::map<Key, Entry> entries_;
};

/// Plain tensors count as replicated, so those that a module keeps are made so.
struct PlainReplicator {
  const dist::Group& world;

  [[gnu::noinline]] void tensor(const Trail& /*trail*/, const TensorBase& x) const {
    if (body(x).wrapped || x.device().is_meta()) return;
    const NoGrad unrecorded;
    const Ref<Body> agreed = ShardTransfer(world, body(x)).of_first_rank();
    if (!same_bits(*agreed, body(x))) overwrite("distribute_module", body(x), *agreed);
  }
};

}  // namespace detail

namespace dist {

/// Model<T> becomes Model<Params<T, wrapper<DTensor>>>, with the values of the mesh's first rank: cut as `plan` says,
/// and otherwise replicated. As with `cast`, ties, gradients, hooks and optimizers carry on. A collective.
template <detail::NoTensor M, class Dealer = detail::ModuleDealer<>>
[[nodiscard]] auto distribute_module(M&& module, const DeviceMesh& mesh, const Plan& plan = {}) {
  Dealer dealer(mesh, plan);
  detail::walk_module(std::as_const(module), dealer);
  dealer.check_plan();
  auto result =
      detail::recast<detail::ToLayoutPolicy<wrapper<DTensor>>>(Dealer::op, std::forward<M>(module), std::move(dealer));
  detail::walk_module(std::as_const(result), detail::PlainReplicator{mesh.world()});
  return result;
}

}  // namespace dist
}  // namespace weft
