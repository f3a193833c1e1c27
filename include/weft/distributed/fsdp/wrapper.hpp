#pragma once

#include <concepts>
#include <utility>

#include "weft/distributed/fsdp/subclass.hpp"
#include "weft/nn/traversal.hpp"

namespace weft {
namespace detail::fsdp {

/// Finds the parameters that a module has now.
class ShardFinder {
 public:
  explicit ShardFinder(const Ref<Sharding>& sharding)
      : shards_{sharding, Array<Ref<Identity>>(sharding->members.size())} {}

  template <class X>
  void tensor([[maybe_unused]] const Trail& trail, [[maybe_unused]] const X& x) {
    if constexpr (ParameterHandle<X>) add(trail, holding_of(x).place, identity_of(x));
  }

  [[gnu::noinline]] Shards finish() {
    for (Index k = 0; k < shards_.identities.size(); ++k) {
      if (!shards_.identities[k]) reject(shards_.sharding->members[k].name);
    }
    return std::move(shards_);
  }

 private:
  [[gnu::noinline]] void add(const Trail& trail, const Place& place, const Ref<Identity>& identity) {
    if (place.sharding.get() != shards_.sharding.get()) reject(to_string(trail));
    Ref<Identity>& found = shards_.identities[place.index];
    if (found && found.get() != identity.get()) reject(to_string(trail));
    found = identity;
  }

  [[noreturn]] static void reject(std::string_view name) {
    fail("FSDP",
         {"'", name, "' has been added, replaced or tied, expected the parameters that fully_shard was given."});
  }

  Shards shards_;
};

}  // namespace detail::fsdp

namespace dist {

/// What fully_shard returns. It is itself a module, under the names of the one that it wraps.
template <class M>
class FSDP {
  using Engine = detail::fsdp::EngineFor<M>;

  mutable detail::Ref<Engine> engine_;
  M module_;

 public:
  WEFT_MODULE(FSDP, engine_, module_);

  FSDP(M&& module, const detail::Ref<detail::fsdp::Sharding>& sharding)
      : engine_(new Engine(shards_of(module, sharding))), module_(std::move(module)) {}

  M& module() { return module_; }
  const M& module() const { return module_; }
  const Group& group() const { return sharding()->group; }

  Index unit_count() const { return sharding()->units.size(); }
  /// The unit of one of its parameters. Those inside a module come before the module's own.
  template <class P>
  Index unit_of(const Parameter<P>& parameter) const {
    const detail::fsdp::Place place = detail::fsdp::holding_of(parameter).place;
    if (place.sharding.get() != sharding().get())
      detail::fail("FSDP::unit_of", {"'parameter' belongs to another module, expected one of this one's."});
    return place.member().unit;
  }

  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) {
    const typename Engine::Forward scope(own_engine());
    return module_(std::forward<Arguments>(arguments)...);
  }
  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) const {
    const typename Engine::Forward scope(own_engine());
    return module_(std::forward<Arguments>(arguments)...);
  }

  /// `f(module())` as a forward pass, for a module's other methods.
  template <std::invocable<const M&> F>
  decltype(auto) call(F&& f) const {
    const typename Engine::Forward scope(own_engine());
    return std::forward<F>(f)(module_);
  }

  // Traversal finds these in place of its own, which would put the member's name before those of the parameters.
  template <class Visitor>
  friend void walk(FSDP& fsdp, const detail::Trail& trail, Visitor& visitor) {
    walk(fsdp.module_, trail, visitor);
  }
  template <class Visitor>
  friend void walk(const FSDP& fsdp, const detail::Trail& trail, Visitor& visitor) {
    walk(fsdp.module_, trail, visitor);
  }

 private:
  static detail::fsdp::Shards shards_of(const M& module, const detail::Ref<detail::fsdp::Sharding>& sharding) {
    detail::fsdp::ShardFinder finder(sharding);
    detail::walk_module(module, finder);
    return finder.finish();
  }

  const detail::Ref<detail::fsdp::Sharding>& sharding() const {
    if (!engine_) detail::fail("FSDP", {"the module has been moved from."});
    return engine_->shards.sharding;
  }

  /// A cast goes on with the engine that it had, since it keeps the parameters. A clone needs another.
  const detail::Ref<Engine>& own_engine() const {
    detail::fsdp::Shards now = shards_of(module_, sharding());
    bool same = true;
    for (Index k = 0; k < now.identities.size(); ++k)
      same &= now.identities[k].get() == engine_->shards.identities[k].get();
    if (!same) engine_ = detail::Ref(new Engine(std::move(now)));
    return engine_;
  }
};

}  // namespace dist
}  // namespace weft
