#pragma once

#include <type_traits>

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// Along the middle axis of (outer, length, inner): y[k] = link * y[k - 1] + x[k], or from the far end if `reverse`.
/// `links` is (outer, length - 1, inner), with one between each pair of neighbours; null stands for ones. Floating
/// totals are carried in double.
template <class T>
void scan(const T* x, const T* links, T* y, Index outer, Index length, Index inner, bool reverse) {
  using Total = std::conditional_t<Floating<T>, double, T>;
  constexpr int width = lanes<Total>;
  if (length == 0) return;
  const Index strips = ceil_div(inner, width), step = reverse ? -inner : inner;
  parallel_for(outer * strips, grain_for(length * smaller(inner, width)), [&](Index begin, Index end) {
    for (Index item = begin; item < end; ++item) {
      const Index column = item % strips * width, count = inner - column, slab = item / strips;
      Index at = (slab * length + (reverse ? length - 1 : 0)) * inner + column;
      Index link = (slab * (length - 1) + (reverse ? length - 1 : -1)) * inner + column;
      if (inner == 1) {
        Total total = 0;
        for (Index k = 0; k < length; ++k, at += step, link += step) {
          if (links != nullptr && k > 0) total *= static_cast<Total>(links[link]);
          y[at] = static_cast<T>(total += static_cast<Total>(x[at]));
        }
        continue;
      }
      Vec<Total> total = 0;
      for (Index k = 0; k < length; ++k, at += step, link += step) {
        if (links != nullptr && k > 0) total *= convert<Total>(load<T, width>(links + link, count));
        total += convert<Total>(load<T, width>(x + at, count));
        store(y + at, convert<LaneOf<T>>(total), count);
      }
    }
  });
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
