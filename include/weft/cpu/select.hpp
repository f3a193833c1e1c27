#pragma once

#include <cstddef>
#include <cstdint>

#include "weft/core/allocator.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/thread_pool.hpp"

// Whole slices picked by a list of ids, and added back.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// A dense table of (outer, length, inner) elements, and the (outer, count, inner) of them that `ids` pick.
struct Selection {
  Index outer, length, inner;
  const i64* ids;
  Index count;
  /// The id that stands for a slice of zeros. It is the only one that may be negative.
  Index skipped;
};

/// The smallest and the largest of `count` ids, which is 1 or more.
struct IdRange {
  Index least, most;

  [[gnu::noinline]] IdRange(const i64* ids, Index count) : least(*ids), most(*ids) {
    Vec<i64> low = least, high = most;
    Index at = 0;
    for (; at + lanes<i64> <= count; at += lanes<i64>) {
      low = min(low, load(ids + at));
      high = max(high, load(ids + at));
    }
    least = fold_lanes(low, [](auto a, auto b) { return min(a, b); });
    most = max_lanes(high);
    for (; at < count; ++at) {
      least = smaller(least, ids[at]);
      most = larger(most, ids[at]);
    }
  }
};

template <class T>
[[gnu::noinline]] void select_slices(const Selection& s, const T* table, T* picked) {
  if (s.inner == 0) return;
  if (s.inner == 1 && s.skipped < 0) {
    return parallel_for(s.outer * s.count, grain_for(2), [=](Index begin, Index end) {
      for (Index outer = begin / s.count; outer * s.count < end; ++outer) {
        const Index row = outer * s.count, stop = smaller(s.count, end - row);
        const T* const from = table + outer * s.length;
        const i64* const ids = s.ids;
        for (Index k = larger(begin - row, 0); k < stop; ++k) picked[row + k] = ids[k] < 0 ? T() : from[ids[k]];
      }
    });
  }
  parallel_for(s.outer * s.count, grain_for(s.inner + 4), [=](Index begin, Index end) {
    const auto bytes = static_cast<std::size_t>(s.inner) * sizeof(T);
    for (Index at = begin, outer = begin / s.count, k = begin % s.count; at < end; ++at) {
      if (s.ids[k] == s.skipped) {
        __builtin_memset(static_cast<void*>(picked + at * s.inner), 0, bytes);
      } else {
        __builtin_memcpy(picked + at * s.inner, table + (outer * s.length + s.ids[k]) * s.inner, bytes);
      }
      if (++k == s.count) k = 0, ++outer;
    }
  });
}

/// The places in a list of ids, sorted by id: those of id n are places[first[n]] up to places[first[n + 1]], in order.
struct PlacesById {
  Scratch<Index> first, places;

  [[gnu::noinline]] explicit PlacesById(const Selection& s) : first(s.length + 2), places(s.count) {
    for (Index id = 0; id < s.length + 2; ++id) first[id] = 0;
    for (Index k = 0; k < s.count; ++k) first[s.ids[k] + 2] += s.ids[k] != s.skipped ? 1 : 0;
    for (Index id = 2; id < s.length + 2; ++id) first[id] += first[id - 1];
    for (Index k = 0; k < s.count; ++k) {
      if (s.ids[k] != s.skipped) places[first[s.ids[k] + 1]++] = k;
    }
  }
};

/// add_slices() for slices of one element, which it would cost more to sort than to add.
template <class T>
void add_elements(const Selection& s, const T* start, const T* picked, T* table) {
  parallel_for(s.outer, grain_for(s.length + 2 * s.count), [=](Index begin, Index end) {
    const auto bytes = static_cast<std::size_t>((end - begin) * s.length) * sizeof(T);
    if (start == nullptr) __builtin_memset(table + begin * s.length, 0, bytes);
    if (start != nullptr) __builtin_memcpy(table + begin * s.length, start + begin * s.length, bytes);
    for (Index outer = begin; outer < end; ++outer) {
      T* const row = table + outer * s.length;
      const T* const terms = picked + outer * s.count;
      for (Index k = 0; k < s.count; ++k) {
        if (s.ids[k] != s.skipped) row[s.ids[k]] += terms[k];
      }
    }
  });
}

/// table = start (or zeros, if null) + the picked slices. One thread sums each slice of the table, in the list's order.
template <class T>
[[gnu::noinline]] void add_slices(const Selection& s, const T* start, const T* picked, T* table) {
  if (s.outer * s.length * s.inner == 0) return;
  if constexpr (!Half<T>) {  // those are summed in float
    if (s.inner == 1) return add_elements(s, start, picked, table);
  }
  constexpr Index piece = 1024;
  const PlacesById sorted(s);
  const Index pieces = ceil_div(s.inner, piece), work = (smaller(s.inner, piece) + 8) * (1 + s.count / s.length);
  parallel_for(s.outer * s.length * pieces, grain_for(work), [&](Index begin, Index end) {
    Index part = begin % pieces, id = begin / pieces % s.length, outer = begin / pieces / s.length;
    for (Index task = begin; task < end; ++task) {
      const Index *const first = &sorted.places[sorted.first[id]], *const last = &sorted.places[sorted.first[id + 1]];
      const Index row = (outer * s.length + id) * s.inner, inner = s.inner, stop = smaller(inner, (part + 1) * piece);
      const T* const source = picked + outer * s.count * inner;
      for (Index at = part * piece; at < stop; at += lanes<T>) {
        Vec<LaneOf<T>> total = start ? load(start + row + at, stop - at) : Vec<LaneOf<T>>(0);
        for (const Index* place = first; place != last; ++place) total += load(source + *place * inner + at, stop - at);
        store(table + row + at, total, stop - at);
      }
      if (++part < pieces) continue;
      part = 0;
      if (++id == s.length) id = 0, ++outer;
    }
  });
}

/// Counts the flags that are set, a piece at a time, and then lists their positions.
template <class Flag>
class TrueFlags {
 public:
  TrueFlags(const Flag* flags, Index count) : flags_(flags), pieces_(ceil_div(count, piece)), before_(pieces_ + 1) {
    parallel_for(pieces_, grain_for(piece / 8), [&](Index begin, Index end) {
      for (Index k = begin; k < end; ++k) {
        Vec<i32> found = 0;
        for (Index at = k * piece, stop = smaller(at + piece, count); at < stop; at += lanes<i32>) {
          found += convert<i32>(load<Flag, lanes<i32>>(flags + at, stop - at));
        }
        before_[k + 1] = sum_lanes(found);
      }
    });
    before_[0] = 0;
    for (Index k = 0; k < pieces_; ++k) before_[k + 1] += before_[k];
  }

  Index total() const { return before_[pieces_]; }

  void list(i64* positions) const {
    parallel_for(pieces_, grain_for(piece), [&](Index begin, Index end) {
      // Every position is written, and kept only if its flag is set, which leaves no branch to mispredict.
      for (Index at = begin * piece, next = before_[begin], stop = before_[end]; next < stop; ++at) {
        positions[next] = at;
        next += static_cast<Index>(flags_[at]);
      }
    });
  }

 private:
  static constexpr Index piece = 4096;

  const Flag* flags_;
  Index pieces_;
  Scratch<Index> before_;
};

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
