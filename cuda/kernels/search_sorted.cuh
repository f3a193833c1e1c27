#pragma once

#include "platform.cuh"
#include "weft/core/order.hpp"

namespace weft::detail::gpu {

template <class T>
struct SearchRow {
  const T *sorted, *values;
  i64* places;
  Index length, per_row;
  bool right;

  WEFT_DEVICE void operator()(Index k) const {
    places[k] = insertion_place<T>(sorted + k / per_row * length, length, values[k], right);
  }
};

/// Item k belongs to the first position whose items end after k.
struct FindRepeated {
  const i64* ends;
  Index length;
  i64* positions;

  WEFT_DEVICE void operator()(Index k) const { positions[k] = insertion_place<i64>(ends, length, k, true); }
};

}  // namespace weft::detail::gpu
