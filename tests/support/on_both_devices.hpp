#pragma once

#include <cmath>
#include <cstddef>
#include <string>
#include <weft/weft.hpp>

#include "support/checks.hpp"

// Compares a GPU's results with the CPU's.
namespace weft::test {

auto to_gpu(const TensorLike auto& x) { return to(x, Device::cuda()); }

/// Equal to within `tolerance`, relative to the value's size plus `floor`. NaN, infinities and zeros' signs must match.
inline bool same_number(double got, double want, double tolerance, double floor) {
  if (std::isnan(want)) return std::isnan(got);
  if (got == want) return std::signbit(got) == std::signbit(want);
  return std::isfinite(want) && std::abs(got - want) <= tolerance * (floor + std::abs(want));
}

inline std::string first_difference(const Values& got, const Values& want, double tolerance, double floor) {
  if (got.size() != want.size()) return "the sizes differ";
  for (std::size_t k = 0; k < got.size(); ++k) {
    if (!same_number(got[k], want[k], tolerance, floor)) {
      return detail::concat({"element ", k, " is ", got[k], ", expected ", want[k]});
    }
  }
  return "none";
}

/// "none" if `got` is on a GPU and is like `want`.
template <class X>
std::string difference_from_cpu(const X& got, const X& want, double tolerance = 0, double floor = 1) {
  if (!got.device().is_cuda()) return "it is not on a GPU";
  if (got.shape() != want.shape() || got.layout() != want.layout()) return "the shapes or the layouts differ";
  if (tolerance == 0 && !Floating<typename X::value_type> && got.to_vector() != want.to_vector()) return "unequal";
  return first_difference(values(got), values(want), tolerance, floor);
}

/// The same for `f(inputs...)`, where the inputs are on the CPU.
std::string difference_on_gpu(double tolerance, const auto& f, const auto&... inputs) {
  return difference_from_cpu(f(to_gpu(inputs)...), f(inputs...), tolerance, 1e-30);
}

/// How many times `action` makes the host wait for a GPU.
auto waits_in(const auto& action) {
  const auto before = gpu_waits();
  action();
  return gpu_waits() - before;
}

}  // namespace weft::test
