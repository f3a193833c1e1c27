#pragma once

#include <string_view>

#include "weft/tensor/op.hpp"

namespace weft {
namespace detail {

struct Reshape {
  static constexpr std::string_view name = "reshape";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Shape shape;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return DynTensor<T>(view(x));
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(Reshape{result.shape(0)}, grad));
  }

  [[gnu::noinline]] Ref<Body> view(const TensorBase& x) const {
    constexpr LayoutKind layout = LayoutKind::contiguous;
    return view_of(*lying_as(x, layout), shape, dense_strides(layout, shape), layout);
  }
};

/// `wanted`, with its -1 worked out, checked to hold as many elements as `shape`.
[[gnu::noinline]] inline Shape resolve_shape(std::string_view op, const Shape& shape, const Shape& wanted) {
  Shape result = wanted;
  int unknown = -1;
  for (int axis = 0; axis < wanted.rank() && unknown < 0; ++axis) {
    if (wanted[axis] == -1) result[unknown = axis] = 1;
  }
  check_sizes(op, result);
  if (unknown >= 0 && result.numel() != 0) result[unknown] = shape.numel() / result.numel();
  if (result.numel() != shape.numel() || (unknown >= 0 && result.with(unknown, 1).numel() == 0)) {
    fail(op, {"'shape' is ", wanted, ", expected one that fixes the ", shape.numel(), " elements of ", shape, "."});
  }
  return result;
}

}  // namespace detail

/// The same elements in row-major order under `shape`, in which one size may be -1. The result is contiguous: a view
/// if `x` lies that way, and else a copy.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::StaticOr<contiguous, Layout>> reshape(const Tensor<T, Layout>& x, const Shape& shape) {
  using Result = Tensor<T, detail::StaticOr<contiguous, Layout>>;
  return dispatch<Result>(detail::Reshape{detail::resolve_shape("reshape", x.shape(), shape)}, x);
}

/// reshape() that joins axes `first` to `last`, both included.
template <Element T, LayoutPolicy Layout>
auto flatten(const Tensor<T, Layout>& x, Index first = 0, Index last = -1) {
  const int begin = detail::wrap_axis("flatten", first, x.rank());
  const int end = detail::wrap_axis("flatten", last, x.rank()) + 1;
  if (begin >= end) detail::fail("flatten", {"'first' is ", first, ", expected an axis not after 'last', ", last, "."});
  Shape shape = x.shape().slice(0, begin);
  shape.push_back(x.rank() == 0 ? 1 : x.shape().product(begin, end));
  for (int axis = end; axis < x.rank(); ++axis) shape.push_back(x.shape()[axis]);
  return reshape(x, shape);
}

/// reshape() that splits `axis` into `sizes`, of which one may be -1.
template <Element T, LayoutPolicy Layout>
auto unflatten(const Tensor<T, Layout>& x, Index axis, const Shape& sizes) {
  const int split = detail::wrap_axis("unflatten", axis, x.rank());
  Shape shape = x.shape().slice(0, split);
  for (const Index size : detail::resolve_shape("unflatten", {x.size(split)}, sizes)) shape.push_back(size);
  for (int next = split + 1; next < x.rank(); ++next) shape.push_back(x.shape()[next]);
  return reshape(x, shape);
}

auto reshape_as(const TensorLike auto& x, const TensorBase& other) { return reshape(x, other.shape()); }
/// The same as reshape_as: where PyTorch would refuse to make a view, this copies.
auto view_as(const TensorLike auto& x, const TensorBase& other) { return reshape(x, other.shape()); }

}  // namespace weft
