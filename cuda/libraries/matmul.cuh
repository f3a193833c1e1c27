#pragma once

#include "cublas.cuh"
#include "libraries/gemm_descriptor.hpp"
#include "libraries/staged.cuh"

// Each floating product is one call of cuBLAS. A tensor that it cannot address, or that must be rounded, is packed.
namespace weft::detail::gpu {

/// The elements of `matrices` in `tensor`, without the axes of size 1, so that the rest fit a Shape.
inline View view_of_matrices(View tensor, const Matrices& matrices) {
  if (!tensor.defined) return tensor;
  tensor.layout = LayoutKind::strided;
  tensor.shape = matrices.batch;
  tensor.strides = matrices.batch_strides;
  for (const Matrices& side : {matrices, matrices.transposed()}) {
    if (side.rows == 1) continue;
    tensor.shape.push_back(side.rows);
    tensor.strides.push_back(side.row_stride);
  }
  return tensor;
}

/// `tensor` with elements of `type`, and in a form that cuBLAS takes, to which `matrices` is changed.
inline Staged staged_for_blas(const View& tensor, DType type, Matrices& matrices) {
  const View given = view_of_matrices(tensor, matrices.distinct());
  if (tensor.dtype == type && as_blas(matrices)) return Staged(given);
  matrices = matrices.packed();
  return {given, type, view_of_matrices(tensor, matrices.distinct()).strides, given.shape.numel()};
}

/// The optional `bias`, repeated along the rows and the batch of `result`.
inline View bias_over(const View& bias, const Matrices& result) {
  const Index step = bias.shape.numel() == 1 ? 0 : bias.strides[0];
  return view_of_matrices(
      bias, {result.rows, result.columns, 0, step, result.batch, Strides::filled(result.batch.rank(), 0)});
}

/// result = alpha * a * b + bias. The result holds `factors`, or float if those have 16 bits.
inline void multiply_floating(const ProductShape& shape, DType factors, const View& a, const View& b, const View& bias,
                              const View& result, double alpha = 1) {
  if (result.shape.numel() == 0) return;
  ProductMatrices all = matrices_of(shape);
  const View addend = bias_over(bias, all.result);
  if (shape.depth.size == 0) return assign_sum(view_of_matrices(result, all.result), {}, addend);

  const Staged left = staged_for_blas(a, factors, all.a), right = staged_for_blas(b, factors, all.b);
  const Staged sums = staged_for_blas(result, result.dtype, all.result);
  left.read();
  right.read();
  // The sums start from the bias, so a 16-bit result is rounded only once.
  if (addend.defined) assign_sum(sums.view(), {}, addend);
  GemmDescriptor gemm = describe_gemm(all, factors, result.dtype, cuda_math());
  gemm.alpha = alpha;
  gemm.beta = addend.defined ? 1 : 0;
  cublas::gemm(result.device, gemm, (gemm.swapped ? right : left).data(), (gemm.swapped ? left : right).data(),
               sums.data());
  sums.write();
}

}  // namespace weft::detail::gpu
