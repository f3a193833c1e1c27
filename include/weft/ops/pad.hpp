#pragma once

#include <cstdint>
#include <string_view>

#include "weft/core/picking.hpp"
#include "weft/ops/index_select.hpp"
#include "weft/ops/ranges.hpp"
#include "weft/ops/slice.hpp"

namespace weft {

struct PadOptions {
  PadMode mode = PadMode::constant;
  /// For the constant mode.
  double value = 0;
};

namespace detail {

/// How many positions each axis gains at its start and its end. A negative number cuts.
struct Margins {
  Shape before, after;

  /// From PyTorch's list, which has a pair for each of the last axes, starting with the very last.
  [[gnu::noinline]] static Margins from_pairs(const Shape& shape, const Shape& pairs) {
    if (pairs.rank() % 2 != 0 || pairs.rank() > 2 * shape.rank()) {
      fail("pad", {"'padding' is ", pairs, ", expected a pair for each of at most ", shape.rank(), " axes."});
    }
    Margins margins{Shape::filled(shape.rank(), 0), Shape::filled(shape.rank(), 0)};
    for (int k = 0; k < pairs.rank(); ++k) {
      const int axis = shape.rank() - 1 - k / 2;
      (k % 2 == 0 ? margins.before : margins.after)[axis] = pairs[k];
      if (pairs[k] > Index{1} << 60 || pairs[k] < -shape[axis] - smaller(margins.before[axis] * (k % 2), 0)) {
        fail("pad", {"'padding' is ", pairs, ", expected sizes that fit in memory and cut no more than shape ", shape,
                     " has."});
      }
    }
    return margins;
  }

  Margins opposite() const {
    Margins result = *this;
    for (Index& size : result.before) size = -size;
    for (Index& size : result.after) size = -size;
    return result;
  }

  /// `x` without the positions that these margins cut.
  [[gnu::noinline]] Ref<Body> uncut_part(Body& x) const {
    Shape shape = x.shape;
    Index offset = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      shape[axis] += smaller(before[axis], 0) + smaller(after[axis], 0);
      offset -= smaller(before[axis], 0) * x.strides[axis];
    }
    return view_of(x, shape, x.strides, LayoutKind::strided, offset);
  }
};

template <class T>
struct ConstantPad {
  static constexpr std::string_view name = "pad";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Margins margins;
  T value;
  LayoutKind layout;

  DynTensor<T> forward(const DynTensor<T>& x) const {
    Shape shape = x.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] += margins.before[axis] + margins.after[axis];
    DynTensor<T> result = fresh<T>(shape, layout);
    const Ref<Body> inside = margins.opposite().uncut_part(body(result));
    if (inside->shape != shape) fill_elements(body(result), &value);
    copy_elements(*inside, *margins.uncut_part(body(x)));
    return result;
  }

  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(ConstantPad{margins.opposite(), T(0), grad.layout()}, grad));
  }
};

/// For each position of a padded axis, the position of the original that it repeats. Like any new tensor, it is on the
/// current device.
template <class I = i64>
Tensor<I> padded_positions(PadMode mode, Index size, Index before, Index after) {
  const Index most = mode == PadMode::reflect ? size - 1 : mode == PadMode::circular || size == 0 ? size : INT64_MAX;
  if (larger(before, after) > most) {
    fail("pad", {"'padding' has ", larger(before, after), " for an axis of size ", size, ", expected at most ", most,
                 " in this mode."});
  }
  const PaddedPosition rule{mode, size, before};
  if (!modes.device.is_cuda()) return tabulate<I>(before + size + after, rule);
  Tensor<I> positions = empty<I>({before + size + after});
  gpu::table<gpu::Indexing>().list_padded(rule, gpu_view(positions));
  return positions;
}

}  // namespace detail

/// `padding` is {left, right, top, bottom...}: a pair for each of the last axes, from the very last backwards. A
/// negative number cuts instead. Channels-last stays so.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::DenseOf<Layout>> pad(const Tensor<T, Layout>& x, const Shape& padding,
                                       const PadOptions& options = {}) {
  using Result = Tensor<T, detail::DenseOf<Layout>>;
  const detail::Margins margins = detail::Margins::from_pairs(x.shape(), padding);
  if (options.mode == PadMode::constant || padding.empty()) {
    const T value = detail::element_from<T>("pad", options.value);
    return dispatch<Result>(detail::ConstantPad<T>{margins, value, detail::kind(x)}, x);
  }
  if (options.value != 0)
    detail::fail("pad", {"'value' is ", options.value, ", expected none unless the mode is constant."});
  const OnDevice beside(x.device());
  auto result = detail::to_dense(x, detail::kind(x));
  for (int axis = x.rank() - padding.rank() / 2; axis < x.rank(); ++axis) {
    result = index_select(
        result, axis, detail::padded_positions(options.mode, x.size(axis), margins.before[axis], margins.after[axis]));
  }
  return Result(result);
}

}  // namespace weft
