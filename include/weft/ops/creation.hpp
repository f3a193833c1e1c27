#pragma once

#include <initializer_list>
#include <type_traits>
#include <vector>

#include "weft/ops/operands.hpp"

namespace weft {

/// Elements that hold whatever the memory did.
template <Element T = float, PackedLayout Layout = contiguous>
Tensor<T, Layout> empty(const Shape& shape) {
  detail::check_sizes("empty", shape);
  return Tensor<T, Layout>(
      detail::allocate(dtype_of<T>, shape, detail::kind_of<Layout>, Layout::strides(shape), detail::modes.device));
}

/// `full<i64>({2, 3}, 7)`. The element type never follows from `value`.
template <Element T = float, PackedLayout Layout = contiguous>
Tensor<T, Layout> full(const Shape& shape, Scalar auto value) {
  const T element = static_cast<T>(detail::scalar_as<T>("full", value));
  detail::check_sizes("full", shape);
  Tensor<T, Layout> result = empty<T, Layout>(shape);
  detail::fill_elements(detail::body(result), &element);
  return result;
}

template <Element T = float, PackedLayout Layout = contiguous>
Tensor<T, Layout> zeros(const Shape& shape) {
  detail::check_sizes("zeros", shape);
  return full<T, Layout>(shape, 0);
}

template <Element T = float, PackedLayout Layout = contiguous>
Tensor<T, Layout> ones(const Shape& shape) {
  detail::check_sizes("ones", shape);
  return full<T, Layout>(shape, 1);
}

/// The _like forms take the shape, element type, layout and device of `x`. For a strided view they are contiguous.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::CopyOf<Layout>> empty_like(const Tensor<T, Layout>& x) {
  if constexpr (PackedLayout<Layout>) {
    const OnDevice beside(x.device());
    return empty<T, Layout>(x.shape());
  } else if constexpr (detail::WrappedResults<Layout>) {
    return clone(x.detach());
  } else {
    return Tensor<T, detail::CopyOf<Layout>>(detail::allocate(dtype_of<T>, x.shape(), detail::kind(x), x.device()));
  }
}

template <Element T, LayoutPolicy Layout>
auto full_like(const Tensor<T, Layout>& x, Scalar auto value) {
  return empty_like(x).fill_(detail::scalar_as<T>("full_like", value));
}
auto zeros_like(const TensorLike auto& x) { return full_like(x, 0); }
auto ones_like(const TensorLike auto& x) { return full_like(x, 1); }

namespace detail {

template <class T, class Values>
Tensor<T> tensor_from(const Values& values, const Shape& shape) {
  check_sizes("tensor", shape);
  if (static_cast<Index>(values.size()) != shape.numel()) {
    fail("tensor", {"got ", values.size(), " 'values', expected ", shape.numel(), " for shape ", shape, "."});
  }
  Tensor<T> result(allocate(dtype_of<T>, shape, LayoutKind::contiguous));
  T* next = result.data();
  for (const auto value : values) *next++ = static_cast<T>(value);
  return modes.device.is_cpu() ? result : Tensor<T>(placed_on(body(result), modes.device, true));
}

/// The furthest element that `strides` reach, plus one.
[[gnu::noinline]] inline Index checked_extent(const Shape& shape, const Strides& strides) {
  if (strides.rank() != shape.rank()) {
    fail("from_blob", {"'strides' is ", strides, ", expected one for each axis of shape ", shape, "."});
  }
  Index extent = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Index reach = 0;
    if (strides[axis] < 0 || __builtin_mul_overflow(strides[axis], larger(shape[axis] - 1, 0), &reach) ||
        __builtin_add_overflow(extent, reach, &extent) || extent > Index{1} << 59) {
      fail("from_blob", {"'strides' is ", strides, ", expected strides of 0 or more that stay within memory."});
    }
  }
  return shape.numel() == 0 ? 0 : extent;
}

[[gnu::noinline]] inline Ref<Body> borrow(void* data, DType dtype, const Shape& shape, const Strides& strides,
                                          LayoutKind layout) {
  const Index extent = checked_extent(shape, strides);
  if (data == nullptr && extent != 0) fail("from_blob", {"'data' is null, expected memory for shape ", shape, "."});
  Ref<Body> result(new Body);
  // An empty std::vector gives null, which to a kernel means that there is no operand.
  const auto bytes = static_cast<std::size_t>(extent * size_of(dtype));
  result->storage = Ref(data == nullptr ? new Storage(bytes) : new Storage(data, bytes));
  result->shape = shape;
  result->strides = strides;
  result->dtype = dtype;
  result->layout = layout;
  return result;
}

}  // namespace detail

/// A copy of `values`, which are in row-major order: `tensor<float>({1, 2, 3, 4, 5, 6}, {2, 3})`.
template <Element T = float>
Tensor<T> tensor(std::initializer_list<detail::Compute<T>> values, const Shape& shape) {
  return detail::tensor_from<T>(values, shape);
}
template <Element T>
Tensor<T> tensor(const std::vector<T>& values, const Shape& shape) {
  return detail::tensor_from<T>(values, shape);
}

/// The same, with one axis.
template <Element T = float>
Tensor<T> tensor(std::initializer_list<detail::Compute<T>> values) {
  return detail::tensor_from<T>(values, {values.size()});
}
template <Element T>
Tensor<T> tensor(const std::vector<T>& values) {
  return detail::tensor_from<T>(values, {values.size()});
}

/// A matrix from its rows: `tensor<float>({{1, 2}, {3, 4}})`. C++ finds rows of one value ambiguous, so give a column
/// as values and a shape.
template <Element T = float>
Tensor<T> tensor(std::initializer_list<std::initializer_list<detail::Compute<T>>> rows) {
  const std::size_t columns = rows.size() == 0 ? 0 : rows.begin()->size();
  std::vector<detail::Compute<T>> values;
  for (const auto row : rows) {
    if (row.size() != columns)
      detail::fail("tensor", {"got a row of ", row.size(), " values, expected ", columns, "."});
    values.insert(values.end(), row.begin(), row.end());
  }
  return detail::tensor_from<T>(values, {rows.size(), columns});
}

/// One number, with no axes.
template <Element T = float>
Tensor<T> tensor(Scalar auto value) {
  return full<T>({}, value);
}

/// The caller's memory as a tensor, without a copy. The memory must outlive the tensor and its views.
template <PackedLayout Layout = contiguous, Element T>
Tensor<T, Layout> from_blob(T* data, const Shape& shape) {
  detail::check_sizes("from_blob", shape);
  return Tensor<T, Layout>(detail::borrow(data, dtype_of<T>, shape, Layout::strides(shape), detail::kind_of<Layout>));
}

/// The same, with `strides` counted in elements.
template <Element T>
Tensor<T, strided> from_blob(T* data, const Shape& shape, const Strides& strides) {
  detail::check_sizes("from_blob", shape);
  return Tensor<T, strided>(detail::borrow(data, dtype_of<T>, shape, strides, LayoutKind::strided));
}

}  // namespace weft
