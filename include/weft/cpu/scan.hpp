#pragma once

#include <type_traits>

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

template <class T>
using RunningTotal = std::conditional_t<Floating<T>, double, T>;

/// scan() where `inner` is 1. Each step waits for the one before, so a few lines advance together.
template <class T>
void scan_lines(const T* x, const T* links, T* y, Index lines, Index length, bool reverse) {
  using Total = RunningTotal<T>;
  constexpr Index together = 4;
  parallel_for(ceil_div(lines, together), grain_for(together * length), [=](Index begin, Index end) {
    for (Index first = begin * together; first < end * together; first += together) {
      Total totals[together] = {};
      for (Index k = 0; k < length; ++k) {
        const Index at = reverse ? length - 1 - k : k, link = reverse ? at : at - 1;
#pragma GCC unroll 4
        for (Index j = 0; j < together; ++j) {
          const Index line = first + j;
          if (line >= lines) break;
          if (links != nullptr && k > 0) totals[j] *= static_cast<Total>(links[line * (length - 1) + link]);
          y[line * length + at] = static_cast<T>(totals[j] += static_cast<Total>(x[line * length + at]));
        }
      }
    }
  });
}

/// Along the middle axis of (outer, length, inner): y[k] = link * y[k - 1] + x[k], or from the far end if `reverse`.
/// `links` is (outer, length - 1, inner), with one between each pair of neighbours; null stands for ones. Floating
/// totals are carried in double.
template <class T>
void scan(const T* x, const T* links, T* y, Index outer, Index length, Index inner, bool reverse) {
  using Total = RunningTotal<T>;
  constexpr int width = lanes<Total>;
  if (length == 0) return;
  if (inner == 1) return scan_lines(x, links, y, outer, length, reverse);
  const Index strips = ceil_div(inner, width), step = reverse ? -inner : inner;
  parallel_for(outer * strips, grain_for(length * smaller(inner, width)), [&](Index begin, Index end) {
    for (Index item = begin; item < end; ++item) {
      const Index column = item % strips * width, count = inner - column, slab = item / strips;
      Index at = (slab * length + (reverse ? length - 1 : 0)) * inner + column;
      Index link = (slab * (length - 1) + (reverse ? length - 1 : -1)) * inner + column;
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
