#pragma once

#include <utility>

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/math/exponential.hpp"
#include "weft/cpu/math/logarithm.hpp"
#include "weft/cpu/norm/operands.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// A dense tensor seen in memory order as (outer, length, inner), with the softmax along the middle axis.
struct SoftmaxSizes {
  Index outer, length, inner;
};

/// Lines are taken a bundle at a time, with a vector of running results for each of the bundle's slots.
inline constexpr Index most_slots = 16;

/// Lines whose elements are adjacent, one to a slot. Taking several lets their chains of dependent steps overlap.
template <class C>
struct AdjacentLines {
  Index length, slots;

  Index steps() const { return ceil_div(length, lanes<C>); }
  /// Calls `f(slot, offset, count)` on each vector of steps [first, last).
  [[gnu::always_inline]] void each(Index first, Index last, auto f) const {
    for (Index slot = 0; slot < slots; ++slot) {
      for (Index at = first * lanes<C>; at < last * lanes<C>; at += lanes<C>) f(slot, slot * length + at, length - at);
    }
  }
  static Vec<C> total(Vec<C> x) { return sum_lanes(x); }
  static Vec<C> largest(Vec<C> x) { return max_lanes(x); }
};

/// `width` lines side by side, one to a lane. Taking several vectors of them reads memory in longer runs.
template <class C>
struct ParallelLines {
  Index length, slots, stride, width;

  Index steps() const { return length; }
  [[gnu::always_inline]] void each(Index first, Index last, auto f) const {
    for (Index step = first; step < last; ++step) {
      for (Index slot = 0; slot < slots; ++slot) f(slot, step * stride + slot * lanes<C>, width - slot * lanes<C>);
    }
  }
  static Vec<C> total(Vec<C> x) { return x; }
  static Vec<C> largest(Vec<C> x) { return x; }
};

/// The sum along each line of `term(slot, offset, count)`, in two levels so that a long line loses few digits.
template <class C, class Lines, class Term>
[[gnu::always_inline]] inline void sum_along(const Lines& lines, Vec<C> (&totals)[most_slots], Term term) {
  constexpr Index run = 128;
  Vec<C> parts[most_slots];
  for (Index slot = 0; slot < lines.slots; ++slot) totals[slot] = parts[slot] = 0;
  for (Index first = 0; first < lines.steps(); first += run) {
    lines.each(
        first,
        smaller(first + run, lines.steps()), [&](Index slot, Index offset, Index count) __attribute__((always_inline)) {
          parts[slot] += term(slot, offset, count);
        });
    for (Index slot = 0; slot < lines.slots; ++slot) totals[slot] += std::exchange(parts[slot], 0);
  }
  for (Index slot = 0; slot < lines.slots; ++slot) totals[slot] = Lines::total(totals[slot]);
}

/// Calls `visit(lines, offset)` until every line has been visited.
template <class C, class Visit>
void for_each_bundle(const SoftmaxSizes& sizes, Visit visit) {
  if (sizes.length == 0) return;
  const bool adjacent = sizes.inner == 1;
  constexpr Index adjacent_elements = 2048, parallel_elements = 4 * parallel_grain;
  const Index slots =
      smaller(ceil_div(adjacent ? adjacent_elements : parallel_elements / lanes<C>, sizes.length), most_slots);
  const Index width = smaller(slots * lanes<C>, sizes.inner), across = ceil_div(sizes.inner, slots * lanes<C>);
  const Index count = adjacent ? ceil_div(sizes.outer, slots) : sizes.outer * across;
  parallel_for(count, grain_for(4 * sizes.length * (adjacent ? slots : width)), [&](Index begin, Index end) {
    for (Index index = begin; index < end; ++index) {
      if (adjacent) {
        visit(AdjacentLines<C>{sizes.length, smaller(slots, sizes.outer - index * slots)},
              index * slots * sizes.length);
      } else {
        const Index first = index % across * width, lines = smaller(width, sizes.inner - first);
        visit(ParallelLines<C>{sizes.length, ceil_div(lines, lanes<C>), sizes.inner, lines},
              index / across * sizes.length * sizes.inner + first);
      }
    }
  });
}

template <bool logarithmic, class T, class Lines>
void softmax_lines(const Lines lines, const T* input, T* output) {
  using C = Compute<T>;
  using V = Vec<C>;
  // The exponentials wait in the output for their sum, unless that would round them twice.
  constexpr bool keep = !logarithmic && !Half<T>;
  V tops[most_slots], totals[most_slots];
  for (Index slot = 0; slot < lines.slots; ++slot) tops[slot] = -Ieee<C>::infinity;
  lines.each(0, lines.steps(), [&](Index slot, Index offset, Index count) {
    V x = load(input + offset, count);
    if (count < V::size) x = first_lanes(x, count, -Ieee<C>::infinity);
    tops[slot] = max(x, tops[slot]);
  });
  for (Index slot = 0; slot < lines.slots; ++slot) tops[slot] = Lines::largest(tops[slot]);

  sum_along(
      lines, totals, [&](Index slot, Index offset, Index count) __attribute__((always_inline)) {
        const V power = exp(load(input + offset, count) - tops[slot]);
        if constexpr (keep) store(output + offset, power, count);
        return count < V::size ? first_lanes(power, count) : power;
      });
  for (Index slot = 0; slot < lines.slots; ++slot) totals[slot] = logarithmic ? log(totals[slot]) : 1 / totals[slot];

  lines.each(
      0, lines.steps(), [&](Index slot, Index offset, Index count) __attribute__((always_inline)) {
        if constexpr (keep) {
          store(output + offset, load(output + offset, count) * totals[slot], count);
        } else {
          const V shifted = load(input + offset, count) - tops[slot];
          store(output + offset, logarithmic ? shifted - totals[slot] : exp(shifted) * totals[slot], count);
        }
      });
}

template <bool logarithmic, class T, class Lines>
void softmax_backward_lines(const Lines lines, const T* grad, const T* output, T* grad_input) {
  using V = Vec<Compute<T>>;
  V totals[most_slots];
  sum_along(lines, totals, [&](Index /*slot*/, Index offset, Index count) {
    return logarithmic ? load(grad + offset, count) : load(grad + offset, count) * load(output + offset, count);
  });
  lines.each(
      0, lines.steps(), [&](Index slot, Index offset, Index count) __attribute__((always_inline)) {
        const V g = load(grad + offset, count), y = load(output + offset, count);
        store(grad_input + offset, logarithmic ? g - exp(y) * totals[slot] : y * (g - totals[slot]), count);
      });
}

/// Softmax, or with `logarithmic` its logarithm.
template <bool logarithmic, class T>
[[gnu::noinline]] void softmax_forward(const SoftmaxSizes& sizes, const T* input, T* output) {
  for_each_bundle<Compute<T>>(
      sizes, [=](auto lines, Index at) { softmax_lines<logarithmic>(lines, input + at, output + at); });
}

template <bool logarithmic, class T>
[[gnu::noinline]] void softmax_backward(const SoftmaxSizes& sizes, const T* grad, const T* output, T* grad_input) {
  for_each_bundle<Compute<T>>(sizes, [=](auto lines, Index at) {
    softmax_backward_lines<logarithmic>(lines, grad + at, output + at, grad_input + at);
  });
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
