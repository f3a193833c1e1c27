#pragma once

#include <cstdint>
#include <optional>

#include "weft/core/element.hpp"
#include "weft/core/product_shape.hpp"
#include "weft/gpu/math_settings.hpp"

// From strided batches of matrices to the arguments of one cublasGemmStridedBatchedEx_64, as plain values. In that
// interface every size is 64 bits wide, so no product has to be split.
namespace weft::detail::gpu {

/// One of the three tensors of a product. The batch has no axis of size 1.
struct Matrices {
  Index rows, columns, row_stride, column_stride;
  Shape batch = {};
  Strides batch_strides = {};

  Matrices transposed() const { return {columns, rows, column_stride, row_stride, batch, batch_strides}; }

  /// Whether every item of the batch is the same matrix.
  bool repeats() const { return batch_strides == Strides::filled(batch.rank(), 0); }

  /// Without the batch, if that only repeats.
  Matrices distinct() const { return repeats() ? Matrices{rows, columns, row_stride, column_stride} : *this; }

  /// The strides of a dense copy. It keeps the fastest axis if it can, and holds a matrix that repeats only once.
  Matrices packed() const {
    const bool by_columns = row_stride == 1 && rows > 1;
    Matrices dense{rows, columns, by_columns ? 1 : columns, by_columns ? rows : 1, batch, batch_strides};
    Index step = repeats() ? 0 : rows * columns;
    for (int axis = batch.rank() - 1; axis >= 0; step *= batch[axis--]) dense.batch_strides[axis] = step;
    return dense;
  }
};

struct ProductMatrices {
  Matrices a, b, result;
};

/// The batch's axes are put in the result's order in memory, which gives them the best chance to join.
inline ProductMatrices matrices_of(const ProductShape& shape) {
  const auto& [rows, columns, depth, batch] = shape;
  ProductMatrices all{{rows.size, depth.size, rows.a, depth.a},
                      {depth.size, columns.size, depth.b, columns.b},
                      {rows.size, columns.size, rows.result, columns.result}};
  for (int axis = 0; axis < batch.shape.rank(); ++axis) {
    if (batch.shape[axis] == 1) continue;
    int place = all.result.batch.rank();
    while (place > 0 && all.result.batch_strides[place - 1] < batch.result_strides[axis]) --place;
    const auto insert = [&](Matrices& matrices, Index stride) {
      matrices.batch = matrices.batch.inserted(place, shape.batch.shape[axis]);
      matrices.batch_strides = matrices.batch_strides.inserted(place, stride);
    };
    insert(all.a, batch.a_strides[axis]);
    insert(all.b, batch.b_strides[axis]);
    insert(all.result, batch.result_strides[axis]);
  }
  return all;
}

/// Element (i, j) of item n is at n * stride + i + j * leading, or with i and j exchanged if it is `transposed`.
struct BlasMatrix {
  bool transposed;
  Index leading, stride;

  bool operator==(const BlasMatrix&) const = default;
};

/// Nothing if cuBLAS cannot address the matrices. It wants a leading dimension of at least a line's length even where
/// there is only one line, so the stride of an axis of size 1 is never passed on.
inline std::optional<BlasMatrix> as_blas(const Matrices& x) {
  for (int axis = 1; axis < x.batch.rank(); ++axis) {
    if (x.batch_strides[axis - 1] != x.batch_strides[axis] * x.batch[axis]) return {};
  }
  for (const bool transposed : {false, true}) {
    const Matrices stored = transposed ? x.transposed() : x;
    const Index leading = stored.columns == 1 ? stored.rows : stored.column_stride;
    if ((stored.rows == 1 || stored.row_stride == 1) && leading >= stored.rows) {
      return BlasMatrix{transposed, leading, x.batch.empty() ? 0 : x.batch_strides.back()};
    }
  }
  return {};
}

enum class GemmCompute : std::uint8_t { f32, tf32, f64 };

/// c (m, n) = alpha * a (m, k) * b (k, n) + beta * c, for `count` items.
struct GemmDescriptor {
  Index m, n, k, count;
  BlasMatrix a, b, c;
  /// cuBLAS writes by columns, so a result that lies by rows is computed as its transpose: `a` then describes the
  /// product's second operand and `b` its first.
  bool swapped;
  DType factors, result;
  GemmCompute compute;
  double alpha = 1, beta = 0;

  bool operator==(const GemmDescriptor&) const = default;
};

/// as_blas must accept all three, and none may be empty. 16-bit factors are always summed in float.
inline GemmDescriptor describe_gemm(const ProductMatrices& product, DType factors, DType result, CudaMath math) {
  const bool swapped = as_blas(product.result).value().transposed;
  const Matrices a = swapped ? product.b.transposed() : product.a, b = swapped ? product.a.transposed() : product.b;
  const Matrices c = swapped ? product.result.transposed() : product.result;
  const GemmCompute compute = factors == DType::f64                       ? GemmCompute::f64
                              : factors == DType::f32 && math.tf32_matmul ? GemmCompute::tf32
                                                                          : GemmCompute::f32;
  return {.m = c.rows,
          .n = c.columns,
          .k = a.columns,
          .count = c.batch.numel(),
          .a = as_blas(a).value(),
          .b = as_blas(b).value(),
          .c = as_blas(c).value(),
          .swapped = swapped,
          .factors = factors,
          .result = result,
          .compute = compute};
}

}  // namespace weft::detail::gpu
