#pragma once

#include <concepts>
#include <cstdint>
#include <utility>

#include "weft/core/checks.hpp"
#include "weft/distributed/fsdp/planner.hpp"
#include "weft/distributed/fsdp/wrapper.hpp"
#include "weft/distributed/messages.hpp"
#include "weft/nn/cast.hpp"
#include "weft/nn/convert.hpp"
#include "weft/nn/reset.hpp"

namespace weft {
namespace detail::fsdp {

inline void check_options(const dist::DeviceMesh& mesh, const dist::FSDPOptions& options) {
  if (mesh.shape().rank() != 1) fail(sharding_op, {"'mesh' has shape ", mesh.shape(), ", expected one dimension."});
  check_at_least(sharding_op, "min_unit_elements", options.min_unit_elements.value_or(0));
  check_at_least(sharding_op, "prefetch", options.prefetch);
  if (options.max_resident_units <= options.prefetch) {
    fail(sharding_op, {"'max_resident_units' is ", options.max_resident_units, ", expected more than 'prefetch', ",
                       options.prefetch, "."});
  }
  if (options.device && options.device->is_meta()) fail(sharding_op, {"'device' is meta, expected one with memory."});
}

/// Cuts what a conversion makes of each parameter, and of its gradient, from the values of rank 0.
template <class Plan>
class Cutter {
 public:
  Cutter(const Plan& plan, Ref<Sharding> sharding)
      : plan_(plan), sharding_(std::move(sharding)), is_cut_(sharding_->members.size()) {}

  template <class T, class L>
  Ref<Body> operator()(const TensorBase& old, const Tensor<T, L>& value) {
    if constexpr (std::same_as<L, wrapper<dist::Sharded>>) {
      if (const auto found = plan_.index_of.find(&body(old)); found != plan_.index_of.end()) {
        const Place place{sharding_, found->second};
        return handle(wrap<dist::Sharded>(
            dist::Sharded::Parts<T>{DynTensor<T>(shard_of(holding_of(value).local, place)), place}));
      }
    }
    return handle(value);
  }

  /// Before the conversion commits.
  void check() const {
    for (Index k = 0; k < is_cut_.size(); ++k) {
      if (is_cut_[k]) continue;
      fail(sharding_op, {"the type of '", sharding_->members[k].name,
                         "' stays plain, expected a parameter that follows the module's P."});
    }
    sharding_->group.labelled("FSDP end of the parameters").barrier();
  }

 private:
  [[gnu::noinline]] Ref<Body> shard_of(const AnyTensor& own, const Place& place) {
    // A copy, as the module must be left as it was if a later parameter is refused.
    const AnyTensor whole(duplicate(body(own)));
    is_cut_[place.index] = true;
    const Member& member = place.member();
    const dist::Group group = sharding_->group.labelled(
        concat({"FSDP parameter ", member.name, " of shape ", member.shape, " in unit ", member.unit}));
    plan_.on_meta ? group.barrier() : group.broadcast(whole);
    const Device home = sharding_->options.cpu_offload ? Device::cpu() : *sharding_->options.device;
    Ref<Body> shard = allocate(whole.dtype(), {member.range.length}, LayoutKind::contiguous, home);
    if (!plan_.on_meta) sharding_->carry(*shard, *place.cut(body(whole)));
    return shard;
  }

  const Plan& plan_;
  Ref<Sharding> sharding_;
  Array<bool> is_cut_;
};

/// Until the end of the scope, every rank draws the random numbers of rank 0.
class SharedGenerator {
 public:
  [[gnu::noinline]] explicit SharedGenerator(const dist::Group& group)
      : own_(default_generator()), is_first_(group.rank() == 0) {
    const Numbers state(2);
    state[0] = static_cast<i64>(own_.seed());
    state[1] = static_cast<i64>(own_.offset());
    group.labelled("FSDP seed").broadcast(state.tensor);
    default_generator() = Generator(static_cast<std::uint64_t>(state[0]), static_cast<std::uint64_t>(state[1]));
  }
  SharedGenerator(const SharedGenerator&) = delete;
  SharedGenerator& operator=(const SharedGenerator&) = delete;
  ~SharedGenerator() {
    if (!is_first_) default_generator() = own_;
  }

 private:
  Generator own_;
  bool is_first_;
};

/// Puts the buffers where the module computes, with the values of rank 0 if they have any.
template <class M, class Move = Mover<>>
void settle_buffers(const M& module, const Sharding& sharding, bool with_values) {
  Move mover{*sharding.options.device, with_values};
  walk_tensors(module, [&]<class X>([[maybe_unused]] const Trail& trail, [[maybe_unused]] const X& x) {
    if constexpr (!ParameterHandle<X>) mover.tensor(trail, x);
  });
  mover.plan.commit();
  if (!with_values) return;
  const NoGrad unrecorded;
  const dist::Group group = sharding.group.labelled("FSDP buffers");
  walk_tensors(module, [&]<class X>(const Trail& /*trail*/, [[maybe_unused]] const X& x) {
    if constexpr (!ParameterHandle<X>) group.broadcast(holding_of(x).local);
  });
}

}  // namespace detail::fsdp

namespace dist {

/// Model<T> becomes FSDP<Model<Params<T, wrapper<Sharded>>>>, of which each rank holds its share of rank 0's values. As
/// with `cast`, ties, frozen parameters, hooks and optimizers carry on. A module on the meta device is initialised one
/// parameter at a time, from rank 0's generator. A collective.
template <detail::NoTensor M, class Planner = detail::fsdp::Planner<>>
[[nodiscard]] auto fully_shard(M&& module, const DeviceMesh& mesh, const FSDPOptions& options = {}) {
  namespace fsdp = detail::fsdp;
  fsdp::check_options(mesh, options);
  Planner plan(options);
  detail::walk_module(std::as_const(module), plan);
  const detail::Ref<fsdp::Sharding> sharding = plan.finish(mesh.world());
  const bool initialises = plan.on_meta && options.initialise;
  if (initialises) detail::check_resettable(fsdp::sharding_op, module);

  auto sharded = detail::recast<detail::ToLayoutPolicy<wrapper<Sharded>>>(fsdp::sharding_op, std::forward<M>(module),
                                                                          fsdp::Cutter<Planner>(plan, sharding));
  fsdp::settle_buffers(sharded, *sharding, !plan.on_meta);
  if (initialises) {
    const fsdp::SharedGenerator generator(mesh.world());
    const OnDevice place(*sharding->options.device);
    reset_parameters(sharded);
  }
  return FSDP<decltype(sharded)>(std::move(sharded), sharding);
}

}  // namespace dist
}  // namespace weft
