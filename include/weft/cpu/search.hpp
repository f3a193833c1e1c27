#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "weft/core/allocator.hpp"
#include "weft/core/order.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/thread_pool.hpp"

// Kernels that give positions: of a value along an axis, and of a row's elements in order.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// For (outer, length, inner), the first position along the middle axis that holds `wanted` (outer, inner), or NaN.
template <class T>
void find_first(const T* x, const T* wanted, i64* out, Index outer, Index length, Index inner) {
  constexpr int width = lanes<i64>;
  const Index strips = ceil_div(inner, width);
  parallel_for(outer * strips, grain_for(length * smaller(inner, width)), [&](Index begin, Index end) {
    for (Index item = begin; item < end; ++item) {
      const Index column = item % strips * width, count = inner - column, place = item / strips * inner + column;
      const T* const from = x + item / strips * length * inner + column;
      if (inner == 1) {
        const auto target = static_cast<LaneOf<T>>(wanted[place]);
        Index at = 0;
        for (; at + lanes<T> < length; at += lanes<T>) {
          const auto values = load(from + at);
          if (any_lane((values == target) | (values != values))) break;
        }
        while (at + 1 < length && from[at] == from[at] && from[at] != target) ++at;
        out[place] = at;
        continue;
      }
      const auto target = load<T, width>(wanted + place, count);
      Vec<i64> found = 0;
      for (Index at = length - 1; at >= 0; --at) {
        const auto values = load<T, width>(from + at * inner, count);
        found = where(convert<i64>((values == target) | (values != values)), Vec<i64>(at), found);
      }
      store(out + place, found, count);
    }
  });
}

struct Ranked {
  i64 key, position;
  bool operator<(const Ranked& other) const { return key != other.key ? key < other.key : position < other.position; }
};

inline constexpr Index longest_counted_row = Index{16} * lanes<i64>;

/// rank_rows() for one short row. An element's place is the number of those before it in order, and counting them has
/// no branch to mispredict.
template <class T>
void rank_by_counting(const T* x, i64* out, Index length, Index count, bool descending) {
  constexpr Index width = lanes<i64>;
  i64 keys[longest_counted_row + 2 * width], before[longest_counted_row + 2 * width], order[longest_counted_row];
  for (Index k = 0; k < length; ++k) keys[k] = descending ? ~sort_key(x[k]) : sort_key(x[k]);
  for (Index k = length; k < length + 2 * width; ++k) keys[k] = 0;
  for (Index first = 0; first < length; first += 2 * width) {
    const Vec<i64> low = load(keys + first), high = load(keys + first + width);
    Vec<i64> before_low = 0, before_high = 0;
    for (Index k = 0; k < length; ++k) {
      before_low -= low > keys[k];
      before_high -= high > keys[k];
    }
    store(before + first, before_low);
    store(before + first + width, before_high);
  }
  std::uint8_t equals_placed[longest_counted_row] = {};
  for (Index k = 0; k < length; ++k) order[before[k] + equals_placed[before[k]]++] = k;
  for (Index k = 0; k < count; ++k) out[k] = order[k];
}

/// For each of `rows` rows, the positions of its first `count` elements in order. Equal elements keep theirs.
template <class T>
void rank_rows(const T* x, i64* out, Index rows, Index length, Index count, bool descending) {
  parallel_for(rows, grain_for(16 * length), [&](Index begin, Index end) {
    const Scratch<Ranked> items(length);
    Ranked* const first = items.data();
    for (Index row = begin; row < end; ++row) {
      if (length <= longest_counted_row) {
        rank_by_counting(x + row * length, out + row * count, length, count, descending);
        continue;
      }
      for (Index k = 0; k < length; ++k) {
        const i64 key = sort_key(x[row * length + k]);
        items[k] = {descending ? ~key : key, k};
      }
      if (count < length / 16) {
        std::partial_sort(first, first + count, first + length);
      } else {
        std::nth_element(first, first + count, first + length);
        std::sort(first, first + count);
      }
      for (Index k = 0; k < count; ++k) out[row * count + k] = items[k].position;
    }
  });
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
