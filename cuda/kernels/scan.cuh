#pragma once

#include "kernels/ordered_elements.cuh"
// Thrust's back end is chosen above.
#include <thrust/functional.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/scan.h>

// A scan's rule has a State, `read(at, step)` to make one of an element, `operator()(earlier, later)`, which is
// associative, and `write(at, state)`.
namespace weft::detail::gpu {

/// The lines along the middle axis of (outer, length, inner).
struct ScanLines {
  Index outer, length, inner;
  bool reverse;

  WEFT_HOST_DEVICE Index count() const { return outer * inner; }
  WEFT_HOST_DEVICE Index at(Index line, Index step) const {
    return (line / inner * length + (reverse ? length - 1 - step : step)) * inner + line % inner;
  }
  WEFT_HOST_DEVICE Index stride() const { return reverse ? -inner : inner; }
};

/// Total is double, or unsigned so that it wraps.
template <class Total>
struct SumScan {
  using State = Total;

  OrderedElements x, y;

  /// The zero makes a leading -0 into 0, as on the CPU.
  WEFT_HOST_DEVICE State read(Index at, Index /*step*/) const { return Total{0} + x.get<Total>(at); }
  WEFT_HOST_DEVICE State operator()(State earlier, State later) const { return earlier + later; }
  WEFT_DEVICE void write(Index at, State total) const { y.set(at, total); }
};

struct BestScan {
  struct State {
    i64 key, position;
  };

  OrderedElements x;
  i64* positions;
  bool largest;

  WEFT_HOST_DEVICE State read(Index at, Index step) const {
    const i64 key = x.key(at);
    const bool is_nan = is_floating(x.dtype) && key == INT64_MAX;
    return {largest || is_nan ? key : ~key, step};
  }
  WEFT_HOST_DEVICE State operator()(State earlier, State later) const {
    return later.key >= earlier.key ? later : earlier;
  }
  WEFT_DEVICE void write(Index at, State best) const { positions[at] = best.position; }
};

template <class Rule>
struct WalkLine {
  ScanLines lines;
  Rule rule;

  WEFT_DEVICE void operator()(Index line) const {
    typename Rule::State state{};
    for (Index step = 0, at = lines.at(line, 0); step < lines.length; ++step, at += lines.stride()) {
      state = step == 0 ? rule.read(at, step) : rule(state, rule.read(at, step));
      rule.write(at, state);
    }
  }
};

// Thrust sees the lines laid end to end.

struct LineOfItem {
  Index length;

  WEFT_HOST_DEVICE Index operator()(Index item) const { return item / length; }
};

template <class Rule>
struct ReadLineItem {
  ScanLines lines;
  Rule rule;

  WEFT_HOST_DEVICE typename Rule::State operator()(Index item) const {
    return rule.read(lines.at(item / lines.length, item % lines.length), item % lines.length);
  }
};

template <class Rule>
struct WriteLineItem {
  ScanLines lines;
  Rule rule;
  const typename Rule::State* states;

  WEFT_DEVICE void operator()(Index item) const {
    rule.write(lines.at(item / lines.length, item % lines.length), states[item]);
  }
};

template <class Rule>
void scan_lines(Device device, const ScanLines& lines, const Rule& rule) {
  const Index count = lines.count() * lines.length;
  if (count == 0) return;
  // A thread to a line suits short lines, and many that lie side by side, so that neighbours read together.
  if (lines.length <= 32 || (lines.inner >= 32 && lines.count() >= 2048)) {
    return for_each_index(device, lines.count(), WalkLine<Rule>{lines, rule});
  }
  const Workspace<typename Rule::State> states(device, count);
  const thrust::counting_iterator<Index> items(0);
  const auto keys = thrust::make_transform_iterator(items, LineOfItem{lines.length});
  const auto values = thrust::make_transform_iterator(items, ReadLineItem<Rule>{lines, rule});
  with_thrust(device, [&](auto policy) {
    thrust::inclusive_scan_by_key(policy, keys, keys + count, values, states.data(), thrust::equal_to<Index>(), rule);
  });
  for_each_index(device, count, WriteLineItem<Rule>{lines, rule, states.data()});
}

/// y[k] = link * y[k - 1] + x[k], always by one thread to a line. Regrouped, the links' products could overflow or meet
/// a zero, and give NaN where the recurrence does not.
template <class Total>
struct WalkLinkedLine {
  ScanLines lines;
  OrderedElements x, links, y;

  WEFT_DEVICE void operator()(Index line) const {
    const ScanLines gaps{lines.outer, lines.length - 1, lines.inner, lines.reverse};
    Total total = 0;
    Index at = lines.at(line, 0), link = gaps.at(line, -1);
    for (Index step = 0; step < lines.length; ++step, at += lines.stride(), link += lines.stride()) {
      if (step > 0) total *= links.get<Total>(link);
      total += x.get<Total>(at);
      y.set(at, total);
    }
  }
};

}  // namespace weft::detail::gpu
