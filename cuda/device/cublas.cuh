#pragma once

// Hands descriptors to cuBLAS, and decides nothing. tests/gpu/host/cublas.cuh has the same interface in plain loops.

#include <cublas_v2.h>

#include <memory>
#include <string_view>

#include "libraries/gemm_descriptor.hpp"
#include "libraries/host_scalar.hpp"
#include "runtime/streams.cuh"

namespace weft::detail::gpu::cublas {

inline void check(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  cudaGetLastError();  // or the next launch would report it again
  fail("cuda", {call, " failed: ", cublasGetStatusString(status), "."});
}

class Handle {
 public:
  explicit Handle(Device device) {
    cublasHandle_t made = nullptr;
    check(cublasCreate(&made), "cublasCreate");
    owner_.reset(made);
    check(cublasSetStream(made, stream(device)), "cublasSetStream");
    // Otherwise the parts of a split sum may be added up in the result's 16 bits.
    check(cublasSetMathMode(made, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "cublasSetMathMode");
  }

  cublasHandle_t get() const { return owner_.get(); }

 private:
  std::unique_ptr<cublasContext, decltype(&cublasDestroy)> owner_{nullptr, cublasDestroy};
};

inline cudaDataType native(DType type) {
  return type == DType::f64    ? CUDA_R_64F
         : type == DType::bf16 ? CUDA_R_16BF
         : type == DType::f16  ? CUDA_R_16F
                               : CUDA_R_32F;
}

inline cublasComputeType_t native(GemmCompute compute) {
  if (compute == GemmCompute::f64) return CUBLAS_COMPUTE_64F;
  return compute == GemmCompute::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

inline cublasOperation_t operation_on(const BlasMatrix& matrix) {
  return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

inline void gemm(Device device, const GemmDescriptor& d, const void* a, const void* b, void* c) {
  const HostScalar alpha(d.alpha, d.factors), beta(d.beta, d.factors);
  check(cublasGemmStridedBatchedEx_64(per_thread<Handle>(device).get(), operation_on(d.a), operation_on(d.b), d.m, d.n,
                                      d.k, alpha.address(), a, native(d.factors), d.a.leading, d.a.stride, b,
                                      native(d.factors), d.b.leading, d.b.stride, beta.address(), c, native(d.result),
                                      d.c.leading, d.c.stride, d.count, native(d.compute), CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx_64");
}

}  // namespace weft::detail::gpu::cublas
