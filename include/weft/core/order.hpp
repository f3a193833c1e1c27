#pragma once

#include <cstdint>

#include "weft/core/element.hpp"
#include "weft/core/shape.hpp"

// The order of elements, on every device.
namespace weft::detail {

/// An integer that sorts as `value` does, with NaN above everything.
template <class T>
constexpr i64 sort_key(T value) {
  if constexpr (Floating<T>) {
    const double wide = static_cast<double>(value) + 0.0;  // -0 becomes 0
    const auto bits = __builtin_bit_cast(i64, wide);
    return wide != wide ? INT64_MAX : bits ^ (bits >> 63 & INT64_MAX);
  } else {
    return static_cast<i64>(value);
  }
}

/// Where `value` goes in an ascending `row`: before the elements that equal it, or with `right` after them. NaN goes
/// after everything.
template <class T>
constexpr Index insertion_place(const T* row, Index length, Compute<T> value, bool right) {
  Index low = 0, high = length;
  // A fixed number of steps, and masks for choices, leave no branch to mispredict.
  for (Index left = length; left > 0; left /= 2) {
    const Index middle = (low + high) >> 1;
    const Compute<T> found = row[smaller(middle, length - 1)];
    const Index goes_before = -static_cast<Index>(right ? found > value : found >= value);
    low += (smaller(middle + 1, high) - low) & ~goes_before;
    high += (middle - high) & goes_before;
  }
  return low;
}

}  // namespace weft::detail
