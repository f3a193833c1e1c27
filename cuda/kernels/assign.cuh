#pragma once

#include <concepts>

#include "platform.cuh"
#include "weft/core/product_shape.hpp"
#include "weft/gpu/copies.hpp"

// The one pass over memory that readies an operand for cuBLAS or cuDNN, or finishes their result.
namespace weft::detail::gpu {

/// Calls `f(Real{})` with the type in which the floating type `stored` is computed.
template <class F>
void visit_compute_type(DType stored, const F& f) {
  if (stored == DType::f64) return f(double{});
  f(float{});
}

/// Elements of any type that is computed as Real, or of none. All threads take the same branch.
template <class Real>
class RealElements {
 public:
  RealElements() = default;
  explicit RealElements(const View& view) : data_(pointer<void>(view)), type_(view.dtype) {}

  WEFT_DEVICE bool present() const { return data_ != nullptr; }

  WEFT_DEVICE Real load(Index at) const {
    if constexpr (std::same_as<Real, float>) {
      if (type_ == DType::bf16) return static_cast<const bf16*>(data_)[at];
      if (type_ == DType::f16) return static_cast<const f16*>(data_)[at];
    }
    return static_cast<const Real*>(data_)[at];
  }

  WEFT_DEVICE void store(Index at, Real value) const {
    if constexpr (std::same_as<Real, float>) {
      if (type_ == DType::bf16) return void(static_cast<bf16*>(data_)[at] = bf16(value));
      if (type_ == DType::f16) return void(static_cast<f16*>(data_)[at] = f16(value));
    }
    static_cast<Real*>(data_)[at] = value;
  }

 private:
  void* data_ = nullptr;
  DType type_ = DType::f32;
};

/// Counts through a result and two operands together, in the order in which the result lies in memory.
class JointAxes {
 public:
  struct Offsets {
    Index result = 0, a = 0, b = 0;
  };

  /// An operand that is left out has no strides.
  JointAxes(const Shape& shape, const Strides& result, const Strides& a, const Strides& b) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      int place = rank_++;
      for (; place > 0 && axes_[place - 1].result > result[axis]; --place) axes_[place] = axes_[place - 1];
      axes_[place] = {shape[axis], a.empty() ? 0 : a[axis], b.empty() ? 0 : b[axis], result[axis]};
    }
    join_neighbours();
  }

  WEFT_DEVICE Offsets offsets(Index index) const {
    Offsets at;
    for (int axis = 0; axis < rank_; ++axis) {
      const ProductExtent& extent = axes_[axis];
      const Index rest = axis + 1 == rank_ ? 0 : index / extent.size, position = index - rest * extent.size;
      at = {at.result + position * extent.result, at.a + position * extent.a, at.b + position * extent.b};
      index = rest;
    }
    return at;
  }

 private:
  void join_neighbours() {
    int last = 0;
    for (int axis = 1; axis < rank_; ++axis) {
      ProductExtent& inner = axes_[last];
      const ProductExtent outer = axes_[axis];
      const Index size = inner.size;
      if (outer.result == inner.result * size && outer.a == inner.a * size && outer.b == inner.b * size) {
        inner.size *= outer.size;
      } else {
        axes_[++last] = outer;
      }
    }
    rank_ = last + 1;
  }

  /// Fastest first.
  ProductExtent axes_[max_rank];
  int rank_ = 0;
};

template <class Real>
struct AssignSum {
  static constexpr Index per_block = 4 * Block::size;

  RealElements<Real> to, from, bias;
  JointAxes axes;
  Index count;

  WEFT_DEVICE void operator()(const Block& block) const {
    const Index first = block.index() * per_block, end = smaller(first + per_block, count);
    for (Index index = first + block.thread(); index < end; index += Block::size) {
      const JointAxes::Offsets at = axes.offsets(index);
      const Real value = from.present() ? from.load(at.a) : Real(0);
      to.store(at.result, bias.present() ? value + bias.load(at.b) : value);
    }
  }
};

/// to = from + bias, for floating views of one shape that are computed in one type. Either term may be left out, and
/// `from` may be `to` itself if there is a bias.
inline void assign_sum(const View& to, const View& from, const View& bias = {}) {
  if (from.defined && !bias.defined && from.dtype == to.dtype) return table<Copies>().copy(to, from);
  visit_compute_type(to.dtype, [&]<class Real>(Real) {
    using Elements = RealElements<Real>;
    const JointAxes axes(to.shape, to.strides, from.strides, bias.strides);
    const Index count = to.shape.numel();
    launch(to.device, blocks_for(count, AssignSum<Real>::per_block),
           AssignSum<Real>{Elements(to), Elements(from), Elements(bias), axes, count});
  });
}

}  // namespace weft::detail::gpu
