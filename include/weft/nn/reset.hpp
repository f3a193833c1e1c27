#pragma once

#include <map>
#include <string>
#include <string_view>

#include "weft/nn/traversal.hpp"

namespace weft {
namespace detail {

template <class X>
concept Resettable = requires(X& x) {
  x.reset_parameters();
};

/// Finds the tensors that no reset_parameters() answers for, under any of their names.
template <class Key = const Body*>
struct ResetCheck {
  void enter(Resettable auto& /*module*/) { ++depth; }
  void leave(Resettable auto& /*module*/) { --depth; }
  [[gnu::noinline]] void tensor(const Trail& trail, const TensorBase& x) {
    const auto [entry, is_new] = uncovered.try_emplace(&body(x));
    if (depth > 0) entry->second.clear();
    if (depth == 0 && is_new) entry->second = concat({"'", trail, "'"});
  }

  int depth = 0;
  std::map<Key, std::string> uncovered;
};

struct Resetter {
  static void leave(Resettable auto& module) { module.reset_parameters(); }
  static void tensor(const Trail& /*trail*/, const TensorBase& /*tensor*/) {}
};

template <class M>
void check_resettable(std::string_view op, M& module) {
  ResetCheck<> check;
  walk_module(module, check);
  for (const auto& [tensor, name] : check.uncovered) {
    if (name.empty()) continue;
    fail(op, {"nothing initialises ", name, ", expected its module to have a member reset_parameters()."});
  }
}

}  // namespace detail

/// Initialises `module` afresh, by calling the member `reset_parameters()` of all that have one, inner modules first.
/// Throws, before any call, if a tensor is inside none of them.
template <class M>
void reset_parameters(M&& module) {
  detail::check_resettable("reset_parameters", module);
  const NoGrad unrecorded;
  detail::walk_module(module, detail::Resetter{});
}

}  // namespace weft
