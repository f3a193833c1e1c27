#pragma once

#include <cstdint>

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/math/exponential.hpp"
#include "weft/cpu/math/logarithm.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// A dense tensor seen in memory order as (outer, length, inner), with the softmax along the middle axis.
struct SoftmaxSizes {
  Index outer, length, inner;
};

/// One line whose elements are adjacent. A vector holds a part of it, and a result is combined across lanes.
template <class C>
struct AdjacentLine {
  Index length;

  Index steps() const { return ceil_div(length, lanes<C>); }
  Index offset(Index step) const { return step * lanes<C>; }
  Index count(Index step) const { return length - step * lanes<C>; }
  static Vec<C> total(Vec<C> x) { return sum_lanes(x); }
  static Vec<C> largest(Vec<C> x) { return max_lanes(x); }
};

/// Up to a vector of lines side by side, each in a lane of its own.
template <class C>
struct ParallelLines {
  Index length, stride, lines;

  Index steps() const { return length; }
  Index offset(Index step) const { return step * stride; }
  Index count(Index /*step*/) const { return lines; }
  static Vec<C> total(Vec<C> x) { return x; }
  static Vec<C> largest(Vec<C> x) { return x; }
};

/// The sum along each line of `term(offset, count)`, in two levels so that a long line loses few digits.
template <class C, class Lines, class Term>
[[gnu::always_inline]] inline Vec<C> sum_along(const Lines& lines, Term term) {
  constexpr Index run = 128;
  Vec<C> total = 0;
  for (Index first = 0; first < lines.steps(); first += run) {
    Vec<C> part = 0;
    for (Index step = first; step < smaller(first + run, lines.steps()); ++step)
      part += term(lines.offset(step), lines.count(step));
    total += part;
  }
  return Lines::total(total);
}

/// Calls `visit(lines, offset)` until every line has been visited.
template <class C, class Visit>
void for_each_line(const SoftmaxSizes& sizes, Visit visit) {
  if (sizes.length == 0) return;
  const Index across = ceil_div(sizes.inner, lanes<C>);
  const Index grain = grain_for(4 * sizes.length * smaller(sizes.inner, lanes<C>));
  parallel_for(sizes.outer * across, grain, [&](Index begin, Index end) {
    for (Index index = begin; index < end; ++index) {
      if (sizes.inner == 1) {
        visit(AdjacentLine<C>{sizes.length}, index * sizes.length);
      } else {
        const Index first = index % across * lanes<C>;
        visit(ParallelLines<C>{sizes.length, sizes.inner, sizes.inner - first},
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
  const auto read = [input](Index offset, Index count) __attribute__((always_inline)) {
    const V x = load(input + offset, count);
    return count < V::size ? where(iota<SameWidthInt<C>>() < count, x, -Ieee<C>::infinity) : x;
  };
  V top = -Ieee<C>::infinity;
  for (Index step = 0; step < lines.steps(); ++step) top = max(read(lines.offset(step), lines.count(step)), top);
  top = Lines::largest(top);

  const V total = sum_along<C>(
      lines, [&](Index offset, Index count) __attribute__((always_inline)) {
        const V power = exp(read(offset, count) - top);
        if constexpr (keep) store(output + offset, power, count);
        return power;
      });
  const V normaliser = logarithmic ? log(total) : 1 / total;
  for (Index step = 0; step < lines.steps(); ++step) {
    const Index offset = lines.offset(step), count = lines.count(step);
    if constexpr (logarithmic) {
      store(output + offset, (load(input + offset, count) - top) - normaliser, count);
    } else {
      store(output + offset,
            (keep ? load(output + offset, count) : exp(load(input + offset, count) - top)) * normaliser, count);
    }
  }
}

template <bool logarithmic, class T, class Lines>
void softmax_backward_lines(const Lines lines, const T* grad, const T* output, T* grad_input) {
  using C = Compute<T>;
  const Vec<C> total = sum_along<C>(lines, [&](Index offset, Index count) {
    return logarithmic ? load(grad + offset, count) : load(grad + offset, count) * load(output + offset, count);
  });
  for (Index step = 0; step < lines.steps(); ++step) {
    const Index offset = lines.offset(step), count = lines.count(step);
    const Vec<C> g = load(grad + offset, count), y = load(output + offset, count);
    store(grad_input + offset, logarithmic ? g - exp(y) * total : y * (g - total), count);
  }
}

/// Softmax, or with `logarithmic` its logarithm.
template <bool logarithmic, class T>
[[gnu::noinline]] void softmax_forward(const SoftmaxSizes& sizes, const T* input, T* output) {
  for_each_line<Compute<T>>(sizes,
                            [=](auto lines, Index at) { softmax_lines<logarithmic>(lines, input + at, output + at); });
}

template <bool logarithmic, class T>
[[gnu::noinline]] void softmax_backward(const SoftmaxSizes& sizes, const T* grad, const T* output, T* grad_input) {
  for_each_line<Compute<T>>(sizes, [=](auto lines, Index at) {
    softmax_backward_lines<logarithmic>(lines, grad + at, output + at, grad_input + at);
  });
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
