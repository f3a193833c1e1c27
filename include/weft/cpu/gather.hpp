#pragma once

#include "weft/core/allocator.hpp"
#include "weft/core/element.hpp"
#include "weft/core/picking.hpp"
#include "weft/cpu/isa.hpp"
#include "weft/cpu/thread_pool.hpp"

// Single elements of a table, each picked by an id of its own.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// Calls `visit(place among the values, place in the table)` for each id. With `in_order`, the ids that can name one
/// element are visited by one thread, first to last.
template <class Visit>
void for_each_pick(const Picking& p, const i64* all_ids, bool in_order, const Visit& visit) {
  constexpr Index band = 64;
  const Index outer = p.outer.sizes.numel(), inner = p.inner.sizes.numel();
  if (outer * p.length * inner == 0) return;
  const Scratch<Index> offsets(inner);
  for (Index at = 0; at < inner; ++at) offsets[at] = p.inner.offset(at);
  const Index run = in_order ? p.length : smaller(p.length, 4096 / smaller(inner, band));
  const Index runs = ceil_div(p.length, run), bands = ceil_div(inner, band);
  parallel_for(outer * runs * bands, grain_for(4 * run * smaller(inner, band) + 32), [&](Index begin, Index end) {
    const Visit local = visit;
    const i64* const ids = all_ids;
    const Index* const offset = offsets.data();
    const Index stride = p.stride, width = inner;
    // Counted, as a task may be one id, which takes less time than a division.
    Index o = begin / (runs * bands), first = begin / bands % runs * run, low = begin % bands * band;
    for (Index task = begin; task < end; ++task) {
      const Index base = p.outer.offset(o), high = smaller(low + band, width);
      const Index stop = (o * p.length + smaller(first + run, p.length)) * width;
      for (Index row = (o * p.length + first) * width; row < stop; row += width) {
        for (Index at = low; at < high; ++at) local(row + at, base + ids[row + at] * stride + offset[at]);
      }
      if ((low += band) < width) continue;
      low = 0;
      if ((first += run) < p.length) continue;
      first = 0;
      ++o;
    }
  });
}

template <class T>
[[gnu::noinline]] void gather(const Picking& picking, const i64* ids, const T* table, T* values) {
  for_each_pick(picking, ids, false, [=](Index value, Index place) { values[value] = table[place]; });
}

template <class T>
[[gnu::noinline]] void scatter(const Picking& picking, const i64* ids, const T* values, T* table) {
  for_each_pick(picking, ids, true, [=](Index value, Index place) { table[place] = values[value]; });
}

template <class T>
[[gnu::noinline]] void scatter_add(const Picking& picking, const i64* ids, const T* values, T* table) {
  for_each_pick(picking, ids, true, [=](Index value, Index place) { table[place] += values[value]; });
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
