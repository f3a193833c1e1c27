#pragma once

#include <map>
#include <string>
#include <vector>

// How far a run is from the reference.
namespace examples::models {

/// Tensors by name, each in row-major order.
using Values = std::map<std::string, std::vector<double>>;

/// The tensor that is furthest from the reference. The error is infinite if one is missing, misshapen or not finite.
struct Gap {
  double error = 0;
  std::string name;

  void widen(const Gap& other) {
    if (other.error > error) *this = other;
  }
};

/// Each tensor is judged on its own, by the RMS of its error over the RMS of its expected values. Some are 0 but for
/// rounding, as the gradient of a bias that a norm cancels is, so a hundredth of the median RMS is added to the latter.
Gap gap_between(const Values& got, const Values& expected);

/// The same for a state, whose errors are set against how far it has moved from `start`, lest its size hide them. A
/// hundredth of that size is added, as a float cannot record a smaller change exactly.
Gap gap_between_changes(const Values& got, const Values& expected, const Values& start);

}  // namespace examples::models
