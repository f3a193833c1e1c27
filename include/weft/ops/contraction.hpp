#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "weft/cpu/gemm.hpp"
#include "weft/gpu/products.hpp"
#include "weft/tensor/autocast.hpp"
#include "weft/tensor/op.hpp"

// The one op behind matmul, linear and einsum: a product of two tensors whose axes are matched by labels. It reads its
// operands through their strides, so transposing, broadcasting and folding batches need no views and seldom a copy.
namespace weft::detail {

/// For an axis of size 1 that matches nothing.
inline constexpr Index no_label = -1;

/// A label from 0 to 63 for each axis. Each is on two of the tensors or on all three, and is summed over unless the
/// result has it: a matrix product is {.a = {0, 1}, .b = {1, 2}, .result = {0, 2}}.
struct Labels {
  Axes a, b, result;
};

/// Which axis has `label`, or -1.
constexpr int axis_with(const Axes& labels, Index label) {
  for (int axis = 0; axis < labels.rank() && label != no_label; ++axis) {
    if (labels[axis] == label) return axis;
  }
  return -1;
}

/// A contraction as a batch of matrix products, into a new tensor.
class ContractionPlan : public ProductShape {
 public:
  [[gnu::noinline]] ContractionPlan(const Labels& labels, const TensorBase& left, const TensorBase& right,
                                    LayoutKind layout)
      : a(share(left)), b(share(right)), labels_(labels) {
    Shape shape;
    for (const Index label : labels.result) shape.push_back(extent_of(label).size);
    result = allocate(a->dtype, shape, layout, modes.device);
    if (shape.numel() == 0 || is_meta(*result)) return;

    const Axes summed = labels_of(a->shape.numel() >= b->shape.numel() ? Operand::a : Operand::b, false, true);
    if (a->shape.numel() != 0 && !joins(summed, &Extent::a)) repack(Operand::a, summed);
    if (b->shape.numel() != 0 && !joins(summed, &Extent::b)) repack(Operand::b, summed);
    depth = joined(summed);
    rows = longest_run(Operand::a);
    columns = longest_run(Operand::b);
    for (const Index label : labels_of(Operand::a, true, true)) add_to_batch(extent_of(label));
  }

  [[gnu::noinline]] void run_on_gpu(const TensorBase& bias) const {
    gpu::table<gpu::Products>().multiply(*this, factor_type(result->dtype), gpu_view(*a), gpu_view(*b), gpu_view(bias),
                                         gpu_view(*result));
  }

  Ref<Body> a, b, result;

 private:
  using Extent = ProductExtent;
  enum class Operand : std::uint8_t { a, b };

  static Ref<Body> share(const TensorBase& tensor) { return Ref<Body>::share(&body(tensor)); }

  [[gnu::noinline]] Extent extent_of(Index label) const {
    Extent extent;
    const auto read = [&](const Ref<Body>& tensor, const Axes& labels, Index& stride) {
      const int axis = tensor ? axis_with(labels, label) : -1;
      if (axis < 0) return;
      extent.size = tensor->shape[axis];
      stride = tensor->strides[axis];
    };
    read(a, labels_.a, extent.a);
    read(b, labels_.b, extent.b);
    read(result, labels_.result, extent.result);
    return extent;
  }

  /// An operand's labels that are or are not on the other tensors, slowest first. Those of size 1 are left out.
  [[gnu::noinline]] Axes labels_of(Operand operand, bool on_result, bool on_other) const {
    const bool first = operand == Operand::a;
    const Axes &own = first ? labels_.a : labels_.b, &other = first ? labels_.b : labels_.a;
    const Body& tensor = first ? *a : *b;
    Axes found;
    for (int axis = 0; axis < own.rank(); ++axis) {
      if (tensor.shape[axis] == 1 || (axis_with(labels_.result, own[axis]) >= 0) != on_result) continue;
      if ((axis_with(other, own[axis]) >= 0) != on_other) continue;
      int place = found.rank();
      while (place > 0 && tensor.strides[axis_with(own, found[place - 1])] < tensor.strides[axis]) --place;
      found = found.inserted(place, own[axis]);
    }
    return found;
  }

  /// Whether one stride steps through all of `labels` in a tensor.
  [[gnu::noinline]] bool joins(const Axes& labels, Index Extent::*stride) const {
    for (int at = 1; at < labels.rank(); ++at) {
      const Extent inner = extent_of(labels[at]);
      if (extent_of(labels[at - 1]).*stride != inner.*stride * inner.size) return false;
    }
    return true;
  }

  [[gnu::noinline]] Extent joined(const Axes& labels) const {
    Extent whole = extent_of(labels.empty() ? no_label : labels.back());
    for (int at = 0; at + 1 < labels.rank(); ++at) whole.size *= extent_of(labels[at]).size;
    return whole;
  }

  /// Replaces an operand by a copy in which the summed labels join.
  [[gnu::noinline]] void repack(Operand operand, const Axes& summed) {
    Ref<Body>& tensor = operand == Operand::a ? a : b;
    const Axes& own = operand == Operand::a ? labels_.a : labels_.b;
    const Axes free = labels_of(operand, true, false), shared = labels_of(operand, true, true);
    const bool free_is_fastest = !free.empty() && tensor->strides[axis_with(own, free.back())] == 1;
    Strides strides = Strides::filled(own.rank(), 1);
    Index step = 1;
    for (const Axes* group : {free_is_fastest ? &free : &summed, free_is_fastest ? &summed : &free, &shared}) {
      for (int at = group->rank() - 1; at >= 0; --at) {
        const int axis = axis_with(own, (*group)[at]);
        strides[axis] = step;
        step *= tensor->shape[axis];
      }
    }
    Ref<Body> copy = allocate(tensor->dtype, tensor->shape, LayoutKind::strided, strides, device_of(*tensor));
    copy_elements(*copy, *tensor);
    count_layout_copy(*tensor);
    tensor = std::move(copy);
  }

  /// The most of an operand's free labels that join. The rest go to the batch, where the other operand repeats.
  [[gnu::noinline]] Extent longest_run(Operand operand) {
    const Axes free = labels_of(operand, true, false);
    Extent longest;
    for (int first = 0, last = 1; first < free.rank(); ++last) {
      const Axes more = free.slice(first, last < free.rank() ? last + 1 : last);
      const bool grows = joins(more, operand == Operand::a ? &Extent::a : &Extent::b) && joins(more, &Extent::result);
      if (grows && last < free.rank()) continue;
      Extent run = joined(free.slice(first, last));
      if (run.size >= longest.size) std::swap(run, longest);
      add_to_batch(run);
      first = last;
    }
    return longest;
  }

  [[gnu::noinline]] void add_to_batch(const Extent& extent) {
    if (extent.size == 1) return;
    batch.shape.push_back(extent.size);
    batch.a_strides.push_back(extent.a);
    batch.b_strides.push_back(extent.b);
    batch.result_strides.push_back(extent.result);
  }

  const Labels& labels_;
};

/// Integer products wrap around, as PyTorch's do.
template <Integer T>
void multiply_integers(const ContractionPlan& p, const T* a, const T* b, T* result) {
  const Index lines = p.batch.shape.numel() * p.rows.size;
  parallel_for(lines, grain_for(p.columns.size * p.depth.size), [&](Index begin, Index end) {
    for (Index line = begin; line < end; ++line) {
      const auto at = p.batch.offsets(line / p.rows.size);
      const Index row = line % p.rows.size;
      for (Index column = 0; column < p.columns.size; ++column) {
        std::uint64_t total = 0;
        for (Index k = 0; k < p.depth.size; ++k) {
          total += static_cast<std::uint64_t>(a[at.a + row * p.rows.a + k * p.depth.a]) *
                   static_cast<std::uint64_t>(b[at.b + column * p.columns.b + k * p.depth.b]);
        }
        result[at.result + row * p.rows.result + column * p.columns.result] = static_cast<T>(total);
      }
    }
  });
}

/// The product, plus a floating `bias` along the one free label of `b` if it is defined. For an op's forward.
template <class T>
[[gnu::noinline]] DynTensor<T> contract(const Labels& labels, LayoutKind layout, const DynTensor<T>& a,
                                        const DynTensor<T>& b, const DynTensor<T>& bias = {}) {
  const ContractionPlan p(labels, a, b, layout);
  const auto elements = [](const Ref<Body>& tensor) { return reinterpret_cast<T*>(tensor->data()); };
  if (p.result->shape.numel() == 0 || is_meta(*p.result)) return DynTensor<T>(p.result);
  if (is_on_gpu(*p.result)) {
    p.run_on_gpu(bias);
  } else if constexpr (Integer<T>) {
    multiply_integers(p, elements(p.a), elements(p.b), elements(p.result));
  } else {
    kernels::Gemm<Compute<T>> product{p.rows.size,
                                      p.columns.size,
                                      p.depth.size,
                                      {elements(p.result), p.rows.result, p.columns.result},
                                      {elements(p.a), p.rows.a, p.depth.a},
                                      {elements(p.b), p.depth.b, p.columns.b}};
    product.a = product.a.rounded(rounding_for<T>());
    product.b = product.b.rounded(rounding_for<T>());
    if (bias.defined()) product.addend = {bias.data(), 0, bias.numel() == 1 ? 0 : bias.strides()[0]};
    product.epilogue = epilogue_for(*p.result);
    kernels::gemm(product, p.batch);
  }
  return DynTensor<T>(p.result);
}

/// Each gradient is a contraction too, of the result's gradient with the other operand.
struct Contraction {
  static constexpr std::string_view name = "matmul";
  static constexpr Saves saves = Saves::other_inputs;
  static constexpr bool autocasts = true;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;
  static constexpr bool takes_epilogue = true;

  Labels labels;
  LayoutKind layout = LayoutKind::contiguous;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& a, const DynTensor<T>& b) const {
    return contract(labels, layout, a, b);
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& a, const DynTensor<T>& b) const {
    if (result.needs(0)) {
      result.set(0,
                 dispatch<DynTensor<T>>(Contraction{{labels.result, labels.b, labels.a}, result.layout(0)}, grad, b));
    }
    if (result.needs(1)) {
      result.set(1,
                 dispatch<DynTensor<T>>(Contraction{{labels.a, labels.result, labels.b}, result.layout(1)}, a, grad));
    }
  }
};

}  // namespace weft::detail
