#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/distributed/fsdp/wrapper.hpp"
#include "weft/nn/load_state_dict.hpp"

// The state of a sharded module and of its optimizer, under the names and in the shapes that a plain one has.
namespace weft {
namespace detail::fsdp {

template <class X>
concept HasState = requires(X& x) {
  x.load_state_dict(x.state_dict());
};

/// What this rank has of each tensor.
template <class Dict = StateDict, class Map = std::map<std::string, Holding>>
class Holdings {
 public:
  template <class M>
  explicit Holdings(const dist::FSDP<M>& model) {
    walk_tensors(model, [&](const Trail& trail, const auto& x) { add(to_string(trail), holding_of(x)); });
  }

  /// Those of an optimizer of the `model`: "weight.shard.exp_avg" is a part of "weight.exp_avg".
  Holdings(const Holdings& model, const Dict& state) {
    for (const auto& [name, tensor] : state) {
      const std::size_t dot = name.rfind('.');
      if (!std::string_view(name).substr(0, dot).ends_with(inner) || name.ends_with(".step")) {
        add(name, {tensor, {}});
        continue;
      }
      const std::string plain = name.substr(0, dot - inner.size()) + name.substr(dot);
      const Place place = model.place_of_state(plain);
      if (!place) fail("FSDP", {"the optimizer has '", name, "', expected one that was made from this module."});
      add(plain, {tensor, place});
    }
  }

  /// That of a tensor of the module, if it is sharded.
  Place place_of(const std::string& name) const {
    const auto found = items.find(name);
    return found != items.end() ? found->second.place : Place();
  }
  /// That of the parameter which an entry of an optimizer's state, such as "weight.exp_avg", is cut like.
  Place place_of_state(const std::string& name) const {
    return name.ends_with(".step") ? Place() : place_of(name.substr(0, name.rfind('.')));
  }

  /// What a sharded module and its optimizer call their parts of "weight" and of "weight.exp_avg".
  static std::string shard_name(const std::string& name) { return concat({name, inner}); }
  static std::string state_name(std::string name) { return name.insert(name.rfind('.'), inner); }

  /// A copy of each whole tensor on the CPU, or nothing unless `keep`. A collective.
  Dict gathered(bool keep) const {
    Dict result;
    std::map<const Body*, typename Dict::mapped_type> copies;
    for (const auto& [name, item] : items) {
      const auto [copy, is_new] = copies.try_emplace(&body(item.local));
      if (is_new) {
        const Ref<Body> whole = item.place ? item.place.gather(body(item.local)) : handle(item.local);
        if (keep) copy->second = AnyTensor(placed_on(*whole, Device::cpu(), true));
      }
      if (keep) result.emplace(name, copy->second);
    }
    return result;
  }

  /// This rank's part of the whole state of an optimizer.
  Dict cut_state(const Dict& whole) const {
    Dict result;
    for (const auto& [name, tensor] : whole) {
      if (const Place place = place_of_state(name)) {
        check_shape("load_full_state_dict", name, tensor.shape(), place.member().shape);
        result.emplace(state_name(name), AnyTensor(place.cut(body(tensor))));
      } else {
        result.emplace(name, tensor);
      }
    }
    return result;
  }

  Map items;

 private:
  static constexpr std::string_view inner = ".shard";

  [[gnu::noinline]] void add(const std::string& name, Holding holding) { items.emplace(name, std::move(holding)); }
};

/// Holdings<>, in a way that leaves it uninstantiated until there is an M.
template <class M>
using HoldingsFor = Holdings<Once<M, StateDict>>;

}  // namespace detail::fsdp

namespace dist {

struct FullStateOptions {
  /// The other ranks get an empty dict, but must still make the call.
  bool rank0_only = false;
};

/// A copy on the CPU of the state that the module would have if it were not sharded. `load_state_dict` takes it, on any
/// number of ranks or none. A collective.
template <class M>
StateDict full_state_dict(const FSDP<M>& model, const FullStateOptions& options = {}) {
  return detail::fsdp::HoldingsFor<M>(model).gathered(!options.rank0_only || model.group().rank() == 0);
}

/// The same for an optimizer of `model`.
template <class M, detail::fsdp::HasState Optimizer>
StateDict full_state_dict(const FSDP<M>& model, const Optimizer& optimizer, const FullStateOptions& options = {}) {
  using Holdings = detail::fsdp::HoldingsFor<M>;
  return Holdings(Holdings(model), optimizer.state_dict()).gathered(!options.rank0_only || model.group().rank() == 0);
}

/// Gives an optimizer of `model` this rank's part of such a state, or of that of a plain module's optimizer.
template <class M, detail::fsdp::HasState Optimizer>
void load_full_state_dict(const FSDP<M>& model, Optimizer& optimizer, const StateDict& state) {
  optimizer.load_state_dict(detail::fsdp::HoldingsFor<M>(model).cut_state(state));
}

}  // namespace dist
}  // namespace weft
