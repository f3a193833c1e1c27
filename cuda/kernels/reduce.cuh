#pragma once

#include <type_traits>

#include "lines.cuh"
#include "platform.cuh"
#include "untyped.cuh"
#include "weft/gpu/reductions.hpp"

// A reduction is a pass over each run of adjacent reduced axes, last run first. Where a pass has too few results to
// fill the GPU, it leaves several parts of each for another pass. Nothing is atomic, so the order of every sum is
// fixed.
namespace weft::detail::gpu::linewise {

template <class T>
using TotalOf = std::conditional_t<Floating<T>, double, i64>;

/// Where a pass puts its results, in a type that is known only at run time.
struct Results {
  void* data;
  DType dtype;
  double divisor = 1;

  template <class Total>
  WEFT_DEVICE void store(Index at, Total total) const {
    if constexpr (Floating<Total>) total /= divisor;
    store_as(data, dtype, at, total);
  }
};

template <class T, class Op>
struct ReduceLines {
  const T* input;
  Results results;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    using Term = std::conditional_t<Floating<T>, Compute<T>, i64>;
    const auto total = lane.fold<TotalOf<T>>(Op{}, [&](Place at) { return static_cast<Term>(input[at.offset]); });
    if (lane.leads()) results.store(lane.slot(), total);
  }
};

/// The first position of each line that holds its `wanted` value, or NaN.
template <class T>
struct FindInLines {
  const T *input, *wanted;
  i64* positions;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const Compute<T> target = wanted[lane.line()];
    const i64 first = lane.fold<i64>(Least{}, [&](Place at) {
      const Compute<T> value = input[at.offset];
      return value == target || value != value ? at.position : lane.length() - 1;
    });
    if (lane.leads()) positions[lane.slot()] = first;
  }
};

/// Calls `f(T{})`, and reads bools as bytes to save compiling every kernel for them.
template <class F>
void visit_numeric(DType type, const F& f) {
  visit_element(type, [&]<class T>(T) { f(std::conditional_t<std::same_as<T, bool>, u8, T>{}); });
}

inline void reduce_pass(Device device, Fold fold, const Lines& lines, DType type, const void* from, Results results) {
  visit_numeric(type, [&]<class T>(T) {
    const T* const input = static_cast<const T*>(from);
    switch (fold) {
      case Fold::sum:
        return launch_lines(device, lines, ReduceLines<T, Add>{input, results});
      case Fold::product:
        return launch_lines(device, lines, ReduceLines<T, Multiply>{input, results});
      case Fold::max:
        return launch_lines(device, lines, ReduceLines<T, Greatest>{input, results});
      case Fold::min:
        return launch_lines(device, lines, ReduceLines<T, Least>{input, results});
    }
  });
}

/// Reduces a row-major array of `shape` to one of `kept`, which has a 1 for each axis that goes.
inline void reduce_array(Device device, Fold fold, DType type, const void* from, const Shape& shape, const Shape& kept,
                         Results results) {
  if (kept.numel() == 0) return;
  int last = shape.rank();
  while (last > 0 && shape[last - 1] == kept[last - 1]) --last;
  int first = last;
  while (first > 0 && kept[first - 1] == 1) --first;
  const Lines lines =
      Lines(shape.product(0, first), shape.product(first, last), shape.product(last, shape.rank())).split();
  Shape left = shape.slice(0, first), left_kept = kept.slice(0, first);
  if (lines.parts == 1 && left == left_kept) return reduce_pass(device, fold, lines, type, from, results);

  if (lines.inner > 1) {
    left.push_back(lines.inner);
    left_kept.push_back(lines.inner);
  }
  left.push_back(lines.parts);
  left_kept.push_back(1);
  const DType total = is_floating(type) ? DType::f64 : DType::i64;
  const Workspace<i64> partial(device, left.numel());
  reduce_pass(device, fold, lines, type, from, {partial.data(), total});
  reduce_array(device, fold, total, partial.data(), left, left_kept, results);
}

}  // namespace weft::detail::gpu::linewise
