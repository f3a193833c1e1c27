#pragma once

#include <cmath>
#include <cstddef>

#include "support/checks.hpp"
#include "weft/ops/random.hpp"
#include "weft/tensor/to_device.hpp"

namespace weft::test {

template <class X>
X to_gpu(const X& x) {
  return to(x, Device::cuda());
}

/// Normal values on the CPU.
template <class T>
DynTensor<T> normal_values(const Shape& shape, bool is_channels_last = false, double mean = 0) {
  if (is_channels_last) return normal_(empty<T, channels_last>(shape), mean);
  return normal_(empty<T>(shape), mean);
}

/// The elements of several tensors, one after another.
Values all_values(const auto&... tensors) {
  Values result;
  for (const Values& some : {values(tensors)...}) result.insert(result.end(), some.begin(), some.end());
  return result;
}

/// The largest relative difference between the Values of `f` on GPU copies of `tensors` and on the tensors themselves.
/// Infinities and NaNs must be in the same places.
double gpu_error(const auto& f, const auto&... tensors) {
  const Values got = f(to_gpu(tensors)...), want = f(tensors...);
  if (got.size() != want.size()) return INFINITY;
  double largest = 0;
  for (std::size_t k = 0; k < got.size(); ++k) {
    if (got[k] == want[k] || (std::isnan(got[k]) && std::isnan(want[k]))) continue;
    const double error = std::abs(got[k] - want[k]) / (1 + std::abs(want[k]));
    largest = std::isnan(error) ? INFINITY : std::fmax(largest, error);
  }
  return largest;
}

/// A few roundings of a T.
template <class T>
inline constexpr double rounding_of = std::same_as<T, bf16>  ? 1e-2
                                      : std::same_as<T, f16> ? 2e-3
                                                             : 5e-5;

}  // namespace weft::test
