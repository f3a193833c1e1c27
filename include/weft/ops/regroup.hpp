#pragma once

#include <string_view>

#include "weft/tensor/op.hpp"

// The one op behind permute, transpose, squeeze, unsqueeze and rearrange. It splits the input's axes into parts, puts
// the parts in a new order, and joins them into the output's axes.
namespace weft::detail {

/// "b c h w -> b (h w) c" is {.from = {1, 1, 1, 1}, .order = {0, 2, 3, 1}, .to = {1, 2, 1}}.
struct Regrouping {
  /// How many parts each axis of the input has. With none, it has size 1.
  Shape from;
  /// The parts, numbered as in the input, in the output's order.
  Axes order;
  /// How many parts each axis of the output has.
  Shape to;

  static constexpr Regrouping permutation(const Axes& order) {
    return {Shape::filled(order.rank(), 1), order, Shape::filled(order.rank(), 1)};
  }

  constexpr Regrouping inverse() const {
    Axes back = order;
    for (int place = 0; place < order.rank(); ++place) back[order[place]] = place;
    return {to, back, from};
  }

  /// The result's layout. It follows from the order of the parts in memory and never from sizes, so it is known at
  /// compile time. Where no view can express the result, it is contiguous.
  [[gnu::noinline]] constexpr LayoutKind result_layout(LayoutKind input) const {
    if (!is_dense(input)) return LayoutKind::strided;
    const Axes memory = parts_in_memory(from, memory_order(LayoutKind::contiguous, order.rank()), input);
    if (memory == parts_in_memory(to, order, LayoutKind::contiguous)) return LayoutKind::contiguous;
    if (memory == parts_in_memory(to, order, LayoutKind::channels_last)) return LayoutKind::channels_last;
    const Axes place = permutation(memory).inverse().order;
    int part = 0;
    for (const Index count : to) {
      for (Index k = 0; k < count; ++k, ++part) {
        if (k > 0 && place[order[part]] != place[order[part - 1]] + 1) return LayoutKind::contiguous;
      }
    }
    return LayoutKind::strided;
  }

 private:
  /// `parts`, which form axes of `counts` parts each, from slowest to fastest in a tensor of `layout`.
  [[gnu::noinline]] static constexpr Axes parts_in_memory(const Shape& counts, const Axes& parts, LayoutKind layout) {
    Axes result;
    for (const Index axis : memory_order(layout, counts.rank())) {
      Index first = 0;
      for (int before = 0; before < axis; ++before) first += counts[before];
      for (Index k = 0; k < counts[axis]; ++k) result.push_back(parts[first + k]);
    }
    return result;
  }
};

struct Regroup {
  static constexpr std::string_view name = "rearrange";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Regrouping grouping;
  /// The parts' sizes, in the input's order.
  Shape sizes;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return DynTensor<T>(regrouped(body(x)));
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(inverse(), grad));
  }

 private:
  Shape reordered(const Shape& values) const {
    Shape result;
    for (const Index part : grouping.order) result.push_back(values[part]);
    return result;
  }

  [[gnu::noinline]] Regroup inverse() const { return {grouping.inverse(), reordered(sizes)}; }

  Strides part_strides(const Body& x) const {
    Strides strides = sizes;
    for (int axis = x.shape.rank() - 1, part = sizes.rank() - 1; axis >= 0; --axis) {
      for (Index k = 0, step = x.strides[axis]; k < grouping.from[axis]; ++k, step *= sizes[part--])
        strides[part] = step;
    }
    return strides;
  }

  [[gnu::noinline]] Ref<Body> regrouped(Body& x) const {
    const Shape parts = reordered(sizes);
    const Strides steps = reordered(part_strides(x));
    Shape shape = Shape::filled(grouping.to.rank(), 1);
    Strides strides = shape;
    bool joins = true;
    for (int axis = 0, part = 0; axis < shape.rank(); ++axis) {
      for (Index k = 0; k < grouping.to[axis]; ++k, ++part) {
        if (parts[part] == 1) continue;
        joins &= shape[axis] == 1 || strides[axis] == steps[part] * parts[part];
        shape[axis] *= parts[part];
        strides[axis] = steps[part];
      }
    }
    const LayoutKind layout = grouping.result_layout(x.layout);
    if (joins && layout == LayoutKind::strided) return view_of(x, shape, strides, layout);
    const Strides dense = dense_strides(layout, shape);
    if (shape.numel() == 0 || (joins && same_addresses(shape, strides, dense))) return view_of(x, shape, dense, layout);
    count_layout_copy(x);
    const Ref<Body> copy = dense_copy(*view_of(x, parts, steps, LayoutKind::strided), LayoutKind::contiguous);
    return view_of(*copy, shape, dense, LayoutKind::contiguous);
  }
};

/// The static layout of a tensor in layout L after a regrouping that is known at compile time.
template <class L, LayoutKind result>
using RegroupedLayout = StaticOr<PolicyOf<result>, L>;

}  // namespace weft::detail
