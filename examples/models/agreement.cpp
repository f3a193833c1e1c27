#include "models/agreement.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace examples::models {
namespace {

constexpr double infinite = std::numeric_limits<double>::infinity(), hundredth = 0.01;

/// Of `values - less`, or with nothing for `less` of `values`.
double rms(const std::vector<double>& values, const std::vector<double>& less = {}) {
  double total = 0;
  for (std::size_t k = 0; k < values.size(); ++k) {
    const double value = less.empty() ? values[k] : values[k] - less[k];
    total += value * value;
  }
  return values.empty() ? 0 : std::sqrt(total / static_cast<double>(values.size()));
}

/// `scales` has what to divide each tensor's error by, before the share of their median is added.
Gap widest_gap(const Values& got, const Values& expected, const std::map<std::string, double>& scales) {
  for (const auto& [name, values] : got) {
    if (!expected.contains(name)) return {infinite, name};
  }
  std::vector<double> sorted;
  for (const auto& [name, scale] : scales) {
    if (!std::isfinite(scale)) return {infinite, name};
    sorted.push_back(scale);
  }
  std::sort(sorted.begin(), sorted.end());

  Gap widest;
  for (const auto& [name, values] : expected) {
    if (!got.contains(name) || got.at(name).size() != values.size()) return {infinite, name};
    const double error = rms(got.at(name), values);
    if (!std::isfinite(error)) return {infinite, name};
    if (error > 0) widest.widen({error / (scales.at(name) + hundredth * sorted[(sorted.size() - 1) / 2]), name});
  }
  return widest;
}

}  // namespace

Gap gap_between(const Values& got, const Values& expected) {
  std::map<std::string, double> scales;
  for (const auto& [name, values] : expected) scales[name] = rms(values);
  return widest_gap(got, expected, scales);
}

Gap gap_between_changes(const Values& got, const Values& expected, const Values& start) {
  std::map<std::string, double> scales;
  for (const auto& [name, values] : expected) scales[name] = rms(values, start.at(name)) + hundredth * rms(values);
  return widest_gap(got, expected, scales);
}

}  // namespace examples::models
