#pragma once

#include <concepts>
#include <string_view>

#include "weft/ops/permute.hpp"

// Views of a part of one axis.
namespace weft {
namespace detail {

/// Positions start, start + step... of one axis.
struct Window {
  int axis;
  Index start, length, step = 1;
  /// Whether the axis, of length 1, is left out of the result.
  bool drops_axis = false;

  [[gnu::noinline]] Ref<Body> view(Body& x) const {
    Shape shape = x.shape.with(axis, length);
    Strides strides = x.strides.with(axis, length > 1 ? x.strides[axis] * step : x.strides[axis]);
    if (drops_axis) {
      shape = shape.erased(axis);
      strides = strides.erased(axis);
    }
    const bool stays_dense =
        axis == 0 && step == 1 && (drops_axis ? x.layout == LayoutKind::contiguous : is_dense(x.layout));
    return view_of(x, shape, strides, stays_dense ? x.layout : LayoutKind::strided, start * x.strides[axis]);
  }
};

struct Unslice;

struct SliceOp {
  static constexpr std::string_view name = "slice";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Window window;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return DynTensor<T>(window.view(body(x)));
  }

  template <class T, class Inverse = Unslice>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(Inverse{window, result.shape(0), result.layout(0)}, grad));
  }
};

/// Zeros of `shape`, with the operand in the window.
struct Unslice {
  static constexpr std::string_view name = "slice_backward";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Window window;
  Shape shape;
  LayoutKind layout;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    DynTensor<T> result = fresh_zeros<T>(shape, layout);
    copy_elements(*window.view(body(result)), body(x));
    return result;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(SliceOp{window}, grad));
  }
};

/// `axis` counted from the front, for an op that cannot take a scalar.
[[gnu::noinline]] inline int existing_axis(std::string_view op, const Shape& shape, Index axis) {
  if (shape.empty()) fail(op, {"'x' has no axes, expected at least one."});
  return wrap_axis(op, axis, shape.rank());
}

[[gnu::noinline]] inline Window slice_window(const Shape& shape, Index axis, const Slice& slice) {
  const int along = existing_axis("slice", shape, axis);
  if (slice.step < 1) fail("slice", {"'step' is ", slice.step, ", expected 1 or more.\nUse flip to reverse an axis."});
  const auto place = [size = shape[along]](Index at) { return at < 0 ? larger(at + size, 0) : smaller(at, size); };
  const Index start = place(slice.start), span = place(slice.stop) - start;
  return {along, start, span > 0 ? (span - 1) / slice.step + 1 : 0, slice.step};
}

[[gnu::noinline]] inline Window narrow_window(const Shape& shape, Index axis, Index start, Index length) {
  const int along = existing_axis("narrow", shape, axis);
  const Index first = start < 0 ? start + shape[along] : start;
  if (first < 0 || length < 0 || length > shape[along] - first) {
    fail("narrow", {"'start' is ", start, " and 'length' is ", length, ", expected a range within the ", shape[along],
                    " positions of axis ", along, "."});
  }
  return {along, first, length};
}

[[gnu::noinline]] inline Window select_window(const Shape& shape, Index axis, Index position) {
  const int along = existing_axis("select", shape, axis);
  if (position < -shape[along] || position >= shape[along]) {
    fail("select",
         {"'index' is ", position, ", expected one within the ", shape[along], " positions of axis ", along, "."});
  }
  return {along, position < 0 ? position + shape[along] : position, 1, 1, true};
}

template <class P>
concept AxisPosition = Whole<P> || std::same_as<P, Slice>;

}  // namespace detail

/// A view of Python's `start:stop:step` along `axis`.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::ViewOf<Layout>> slice(const Tensor<T, Layout>& x, Index axis, Index start, Index stop = Slice{}.stop,
                                        Index step = 1) {
  return dispatch<DynTensor<T>>(detail::SliceOp{detail::slice_window(x.shape(), axis, {start, stop, step})}, x);
}

/// A view of `length` positions along `axis`, which must all exist.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::ViewOf<Layout>> narrow(const Tensor<T, Layout>& x, Index axis, Index start, Index length) {
  return dispatch<DynTensor<T>>(detail::SliceOp{detail::narrow_window(x.shape(), axis, start, length)}, x);
}

/// A view of one position along `axis`, without that axis.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::ViewOf<Layout>> select(const Tensor<T, Layout>& x, Index axis, Index index) {
  return dispatch<DynTensor<T>>(detail::SliceOp{detail::select_window(x.shape(), axis, index)}, x);
}

/// Python's `x[1, 2:5]` is `index(x, 1, Slice{2, 5})`: a view, with an integer or a Slice for each leading axis.
/// Integers alone keep a contiguous tensor contiguous.
template <Element T, LayoutPolicy Layout, detail::AxisPosition... Positions>
auto index(const Tensor<T, Layout>& x, const Positions&... positions) {
  if (sizeof...(Positions) > static_cast<std::size_t>(x.rank())) {
    detail::fail("index",
                 {"got ", sizeof...(Positions), " positions, expected at most one for each axis of ", x.shape(), "."});
  }
  auto view = detail::erased(x);
  Index axis = 0;
  const auto step = [&]<class Position>(const Position& position) {
    if constexpr (std::same_as<Position, Slice>) {
      view = slice(view, axis++, position.start, position.stop, position.step);
    } else {
      view = select(view, axis, static_cast<Index>(position));
    }
  };
  (step(positions), ...);
  constexpr bool whole = (detail::Whole<Positions> && ...);
  return Tensor<T, std::conditional_t<whole, detail::ContiguousOrView<Layout>, detail::ViewOf<Layout>>>(view);
}

}  // namespace weft
