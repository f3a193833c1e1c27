#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "weft/nn/traversal.hpp"

namespace weft {

/// Tensors by name.
using StateDict = std::map<std::string, AnyTensor>;

namespace detail {

/// Whether a wrapper is listed as itself, or as "weight.a", "weight.b"...
enum class Wrappers : bool { whole, opened };

/// Every tensor under each of its names.
template <class Dict = StateDict>
struct StateLister {
  [[gnu::noinline]] void tensor(const Trail& trail, const TensorBase& x) {
    if (wrappers == Wrappers::opened && body(x).wrapped) {
      for (const InnerTensor& inner : body(x).wrapped->inner) {
        if (inner.body) tensor({&trail, inner.name}, AnyTensor(inner.body));
      }
    } else if (!tensors.emplace(to_string(trail), x).second) {
      fail("state_dict", {"two tensors are named '", trail, "', expected names that differ."});
    }
  }

  Wrappers wrappers;
  Dict tensors = {};
};

template <class M>
StateDict list_state(const M& module, Wrappers wrappers = Wrappers::opened) {
  StateLister<> lister{wrappers};
  walk_module(module, lister);
  return std::move(lister.tensors);
}

}  // namespace detail

/// The parameters, buffers and plain tensors of `module` under their dotted names; a tied one under each, and a
/// wrapper as its inner tensors. They share the module's memory, so `clone(state_dict(module))` is what takes a
/// snapshot.
template <class M>
StateDict state_dict(const M& module) {
  auto state = detail::list_state(module);
  for (auto& entry : state) entry.second = entry.second.detach();
  return state;
}

/// The entries whose names start with `part` and a dot, without that start: "model.norm.bias" becomes "norm.bias".
template <detail::MapLike Dict>
Dict sub_dict(const Dict& state, std::string_view part) {
  const std::string prefix = detail::concat({part, "."});
  Dict result;
  for (const auto& [name, tensor] : state) {
    if (name.starts_with(prefix)) result.emplace(name.substr(prefix.size()), tensor);
  }
  return result;
}

}  // namespace weft
