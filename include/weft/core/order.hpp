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
    return wide != wide ? INT64_MAX : bits < 0 ? bits ^ INT64_MAX : bits;
  } else {
    return static_cast<i64>(value);
  }
}

/// Where `value` goes in an ascending `row`: before the elements that equal it, or with `right` after them. NaN goes
/// after everything.
template <class T>
constexpr Index insertion_place(const T* row, Index length, Compute<T> value, bool right) {
  Index low = 0, high = length;
  while (low < high) {
    const Index middle = (low + high) / 2;
    const Compute<T> found = row[middle];
    if (right ? found > value : found >= value) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

}  // namespace weft::detail
