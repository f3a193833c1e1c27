#pragma once

// cuda/device/cublas.cuh in plain loops. It holds a descriptor to cuBLAS's documented rules, and computes from it
// alone.

#include <vector>

#include "libraries/gemm_descriptor.hpp"
#include "library_mock.hpp"
#include "weft/core/device.hpp"

namespace weft::detail::gpu::cublas {

inline void validate(const GemmDescriptor& d) {
  using mock::require;
  require(d.m > 0 && d.n > 0 && d.k > 0 && d.count > 0, "no size is empty");
  require(d.a.leading >= (d.a.transposed ? d.k : d.m), "lda >= m, or k if A is transposed");
  require(d.b.leading >= (d.b.transposed ? d.n : d.k), "ldb >= k, or n if B is transposed");
  require(d.c.leading >= d.m && !d.c.transposed, "ldc >= m, and C is not transposed");
  require(d.count == 1 || d.c.stride != 0, "the results do not overlap");
  require(is_floating(d.factors), "the factors are floating");
  require(d.result == d.factors || (size_of(d.factors) == 2 && d.result == DType::f32),
          "C is as A, or wider than 16 bits");
  require((d.compute == GemmCompute::f64) == (d.factors == DType::f64), "doubles and only they are computed in double");
  require(d.compute != GemmCompute::tf32 || d.factors == DType::f32, "TF32 is for floats");
}

/// `lines` rows of `depth` elements of one item, which `x` describes.
inline std::vector<double> rows_of(const void* data, DType type, const BlasMatrix& x, Index item, Index lines,
                                   Index depth) {
  std::vector<double> rows(lines * depth);
  for (Index i = 0; i < lines; ++i) {
    for (Index k = 0; k < depth; ++k) {
      const Index at = x.transposed ? k + i * x.leading : i + k * x.leading;
      rows[i * depth + k] = mock::load(data, type, item * x.stride + at);
    }
  }
  return rows;
}

inline void gemm(Device /*device*/, const GemmDescriptor& d, const void* a, const void* b, void* c) {
  validate(d);
  for (Index item = 0; item < d.count; ++item) {
    const std::vector<double> left = rows_of(a, d.factors, d.a, item, d.m, d.k);
    const std::vector<double> right = rows_of(b, d.factors, {!d.b.transposed, d.b.leading, d.b.stride}, item, d.n, d.k);
    for (Index j = 0; j < d.n; ++j) {
      for (Index i = 0; i < d.m; ++i) {
        const double *row = &left[i * d.k], *column = &right[j * d.k];
        double total = 0;
        for (Index k = 0; k < d.k; ++k) total += row[k] * column[k];
        const Index at = item * d.c.stride + i + j * d.c.leading;
        mock::store(c, d.result, at, d.alpha * total + (d.beta == 0 ? 0 : d.beta * mock::load(c, d.result, at)));
      }
    }
  }
}

}  // namespace weft::detail::gpu::cublas
