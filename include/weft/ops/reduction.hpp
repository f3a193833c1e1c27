#pragma once

#include <concepts>
#include <string_view>

#include "weft/cpu/reduce.hpp"
#include "weft/gpu/reductions.hpp"
#include "weft/tensor/op.hpp"

// What all reductions share: the shapes that their axes give, and the way to the kernel.
namespace weft::detail {

struct ReducedShape {
  /// The input's shape with a 1 for each axis that goes.
  Shape kept;
  /// The result's shape: `kept`, with or without those 1s.
  Shape result;
  /// How many elements go into each of the result's.
  Index count = 1;
};

/// Shape [2, 3, 4] and axes {0, -1} keep [1, 3, 1] and give [3]. No axes means all of them.
[[gnu::noinline]] inline ReducedShape reduced_shape(std::string_view op, const Shape& shape, const Axes& axes,
                                                    bool keepdim) {
  bool goes[max_rank] = {};
  for (const Index axis : axes) {
    bool& listed = goes[wrap_axis(op, axis, shape.rank())];
    if (listed) fail(op, {"'axes' is ", axes, ", expected each axis once."});
    listed = true;
  }
  ReducedShape reduced;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool stays = !goes[axis] && !axes.empty();
    if (!stays) reduced.count *= shape[axis];
    reduced.kept.push_back(stays ? shape[axis] : 1);
    if (stays || keepdim) reduced.result.push_back(reduced.kept.back());
  }
  return reduced;
}

template <class Combine>
inline constexpr gpu::Fold fold_of = std::same_as<Combine, kernels::SumOf>       ? gpu::Fold::sum
                                     : std::same_as<Combine, kernels::ProductOf> ? gpu::Fold::product
                                     : std::same_as<Combine, kernels::MaxOf>     ? gpu::Fold::max
                                                                                 : gpu::Fold::min;

[[gnu::noinline]] inline Ref<Body> reduce_elements(const kernels::ReduceKernels& reducer, gpu::Fold fold, DType total,
                                                   const TensorBase& x, const ReducedShape& reduced, double divisor) {
  const LayoutKind layout = dense_kind(x.layout());
  const Ref<Body> source = lying_as(x, layout);
  Ref<Body> result = allocate(total, reduced.kept, layout, x.device());
  Shape from, to;
  for (const Index axis : memory_order(layout, x.rank())) {
    from.push_back(x.shape()[axis]);
    to.push_back(reduced.kept[axis]);
  }
  if (x.device().is_cuda())
    gpu::table<gpu::Reductions>().reduce(fold, gpu_view(*source), from, to, divisor, gpu_view(*result));
  if (x.device().is_cpu()) kernels::reduce(reducer, source->data(), from, to, result->data(), divisor);
  if (!lies_as(*result, LayoutKind::contiguous)) result = dense_copy(*result, LayoutKind::contiguous);
  result->shape = reduced.result;
  result->strides = dense_strides(LayoutKind::contiguous, reduced.result);
  result->layout = LayoutKind::contiguous;
  return result;
}

/// Combines the elements of `x` in Compute<Out>, and divides by `divisor`. The result is contiguous. Not recorded.
template <class Combine, class Out, class T>
DynTensor<Out> reduce(const DynTensor<T>& x, const ReducedShape& reduced, double divisor = 1) {
  using Total = kernels::LaneOf<Out>;
  // The CPU's kernels write only totals, which 16-bit results are then rounded from.
  const bool widened = Half<Out> && x.device().is_cpu();
  Ref<Body> totals = reduce_elements(kernels::reduce_kernels<Combine, T, Total>, fold_of<Combine>,
                                     widened ? DType::f32 : dtype_of<Out>, x, reduced, divisor);
  if constexpr (Half<Out>) {
    if (widened) return map<Out>(LayoutKind::contiguous, Convert<Out, Total>{}, DynTensor<Total>(totals));
  }
  return DynTensor<Out>(std::move(totals));
}

}  // namespace weft::detail
