#pragma once

#include <map>
#include <string>

#include "support/checks.hpp"
#include "weft/nn/module.hpp"
#include "weft/nn/state_dict.hpp"

namespace weft::test {

/// The elements of any plain tensor. For a pair, those of one half, or none if the halves differ.
inline Values any_values(const AnyTensor& x) {
  if (x.layout() == LayoutKind::wrapper) {
    const StateDict halves = state_dict(StateDict{{"x", x}});
    const Values first = any_values(halves.begin()->second);
    return first == any_values(halves.rbegin()->second) ? first : Values{};
  }
  return detail::visit_element(x.dtype(), [&]<class T>(T) {
    Values result;
    for (const T element : x.as<T, strided>().to_vector()) result.push_back(static_cast<detail::Compute<T>>(element));
    return result;
  });
}

/// A module's values by name, with gradients under "<name>.grad".
using Snapshot = std::map<std::string, Values>;

Snapshot snapshot(const auto& module) {
  Snapshot result;
  for (const auto& [name, parameter] : named_parameters(module)) {
    result[name] = any_values(parameter);
    if (parameter.has_grad()) result[name + ".grad"] = any_values(parameter.grad());
  }
  for (const auto& [name, buffer] : named_buffers(module)) result[name] = any_values(buffer);
  return result;
}

/// The first name under which the two differ, or "none".
inline std::string difference(const Snapshot& got, const Snapshot& want, double tolerance = 0) {
  for (const auto& [name, elements] : want) {
    if (elements.empty() || !got.contains(name) || !near(got.at(name), elements, tolerance)) return name;
  }
  return got.size() == want.size() ? "none" : "the number of names";
}

}  // namespace weft::test
