#pragma once

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/math/elementary.hpp"

// Passes over a dense run of elements, for code that treats a model's parameters as one long vector.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// Summed in double, where the products of floats neither overflow nor round.
template <class T>
[[gnu::noinline]] double dense_dot(const T* a, const T* b, Index size) {
  constexpr int width = lanes<T>;
  Vec<double> low = 0, high = 0;
  for (Index at = 0; at < size; at += width) {
    const auto x = load(a + at, size - at), y = load(b + at, size - at);
    if constexpr (width == lanes<double>) {
      low = fma(x, y, low);
    } else {
      low = fma(convert<double>(low_half(x)), convert<double>(low_half(y)), low);
      high = fma(convert<double>(high_half(x)), convert<double>(high_half(y)), high);
    }
  }
  return sum_lanes(low + high);
}

/// The largest absolute value, or NaN if there is one.
template <class T>
[[gnu::noinline]] double dense_peak(const T* x, Index size) {
  const auto larger_or_nan = [](auto a, auto b) { return where(a != a, a, max(a, b)); };
  Vec<Compute<T>> peak = 0;
  for (Index at = 0; at < size; at += lanes<T>) peak = larger_or_nan(peak, abs(load(x + at, size - at)));
  return fold_lanes(peak, larger_or_nan);
}

/// The sum of |x|^power.
template <class T>
[[gnu::noinline]] double dense_power_sum(const T* x, Index size, double power) {
  if (power == 2) return dense_dot(x, x, size);
  double total = 0;
  for (Index at = 0; at < size; ++at) {
    const double magnitude = __builtin_fabs(static_cast<double>(x[at]));
    total += power == 1 ? magnitude : __builtin_pow(magnitude, power);
  }
  return total;
}

/// x = clamp(x * scale, -limit, limit). NaN stays.
template <class T>
[[gnu::noinline]] void dense_scale_clamp(T* x, Index size, double scale, double limit) {
  const Vec<Compute<T>> factor = scale, bound = limit;
  for (Index at = 0; at < size; at += lanes<T>) {
    store(x + at, max(-bound, min(bound, load(x + at, size - at) * factor)), size - at);
  }
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
