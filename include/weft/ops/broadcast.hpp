#pragma once

#include <string_view>
#include <type_traits>

#include "weft/ops/affine.hpp"
#include "weft/ops/operands.hpp"
#include "weft/ops/reduction.hpp"

// Expanding and summing, which are each other's derivative. All broadcasting goes through Expand, so no other op's
// backward has to think about it.
namespace weft {
namespace detail {

template <class T>
using SumOf = std::conditional_t<Floating<T>, T, i64>;

struct Sum;

/// Repeats `x` to fill `shape`. `kept` is the shape of `x` with 1s added or dropped to line it up with `shape`.
struct Expand {
  static constexpr std::string_view name = "expand";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Shape kept, shape;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return DynTensor<T>(view(body(x)));
  }

  template <class T, class Inverse = Sum>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(Inverse{{kept, result.shape(0)}}, grad));
  }

  [[gnu::noinline]] Ref<Body> view(Body& x) const {
    Strides strides = Strides::filled(shape.rank(), 0);
    for (int axis = 0, source = 0; axis < shape.rank(); ++axis) {
      if (kept[axis] == 1) continue;
      while (x.shape[source] == 1) ++source;
      strides[axis] = x.strides[source++];
    }
    return view_of(x, shape, strides, LayoutKind::strided);
  }
};

struct Sum {
  static constexpr std::string_view name = "sum";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  ReducedShape reduced;
  double divisor = 1;

  template <class T>
  DynTensor<SumOf<T>> forward(const DynTensor<T>& x) const {
    return reduce<kernels::SumOf, SumOf<T>>(x, reduced, divisor);
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    const DynTensor<T> share = divisor == 1 ? grad : affine(grad, static_cast<Compute<T>>(1 / divisor));
    result.set(0, dispatch<DynTensor<T>>(Expand{reduced.kept, result.shape(0)}, share));
  }
};

/// `shape` with leading 1s up to the rank of `target`, to which it must broadcast.
[[gnu::noinline]] inline Shape lined_up(std::string_view op, const Shape& shape, const Shape& target) {
  broadcast_strides(op, shape, shape, target);
  Shape kept = Shape::filled(target.rank() - shape.rank(), 1);
  for (const Index size : shape) kept.push_back(size);
  return kept;
}

template <class T, class L>
[[gnu::noinline]] DynOf<T, L> broadcast(std::string_view op, const Tensor<T, L>& x, const Shape& shape) {
  if constexpr (!PlainResults<L>) {
    if (x.shape() == shape) return x;
  }
  return dispatch<DynTensor<T>>(Expand{lined_up(op, x.shape(), shape), shape}, x);
}

/// The way back from a reduction: its result, or the gradient of that, repeated to fill the input's `shape`.
template <class T, class L>
DynOf<T, L> unreduce(const Tensor<T, L>& x, const ReducedShape& reduced, const Shape& shape) {
  return dispatch<DynTensor<T>>(Expand{reduced.kept, shape}, x);
}

}  // namespace detail

/// A view that repeats the axes of size 1 of `x`, and adds leading axes, to fill `shape`. A size of -1 stays as it is.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::ViewOf<Layout>> expand(const Tensor<T, Layout>& x, Shape shape) {
  for (int axis = 0, lead = shape.rank() - x.rank(); axis < x.rank() && lead >= 0; ++axis) {
    if (shape[lead + axis] == -1) shape[lead + axis] = x.shape()[axis];
  }
  detail::check_sizes("expand", shape);
  return detail::broadcast<T>("expand", x, shape);
}

template <Element T, LayoutPolicy Layout>
Tensor<T, detail::ViewOf<Layout>> expand_as(const Tensor<T, Layout>& x, const TensorBase& other) {
  return expand(x, other.shape());
}

/// The sum over `axes`, or over all of them. Integers and bools sum to int64_t.
template <Element T, LayoutPolicy Layout>
auto sum(const Tensor<T, Layout>& x, const Axes& axes = {}, bool keepdim = false) {
  using Result = Tensor<detail::SumOf<T>, detail::StaticOr<contiguous, Layout>>;
  return dispatch<Result>(detail::Sum{detail::reduced_shape("sum", x.shape(), axes, keepdim)}, x);
}

/// The mean over `axes`, or over all of them. That of no elements is NaN.
template <Element T, LayoutPolicy Layout>
auto mean(const Tensor<T, Layout>& x, const Axes& axes = {}, bool keepdim = false) {
  detail::require_floating<T>();
  using Result = Tensor<detail::SumOf<T>, detail::StaticOr<contiguous, Layout>>;
  const detail::ReducedShape reduced = detail::reduced_shape("mean", x.shape(), axes, keepdim);
  return dispatch<Result>(detail::Sum{reduced, static_cast<double>(reduced.count)}, x);
}

/// Undoes broadcasting: sums `x` down to a `shape` that broadcasts to its own.
template <Floating T, LayoutPolicy Layout>
Tensor<T, detail::ViewOf<Layout>> sum_to_size(const Tensor<T, Layout>& x, const Shape& shape) {
  if (x.shape() == shape) return detail::erased(x);
  return dispatch<DynTensor<T>>(detail::Sum{{detail::lined_up("sum_to_size", shape, x.shape()), shape}}, x);
}

}  // namespace weft
