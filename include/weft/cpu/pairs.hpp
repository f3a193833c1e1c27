#pragma once

#include <cstdint>

#include "weft/core/shape.hpp"
#include "weft/cpu/matrix.hpp"
#include "weft/cpu/register_tile.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// The bf16 dot product takes two terms of a sum at once, from a pair of bf16 values in the space of one float. Matmul
/// and convolution treat a pair as a Real, so all that changes is how they pack, the tiles, and a depth half as long.
/// A term without a partner is paired with zero.
template <class Real>
struct PairKernels {
  /// Like product_tiles, where `a` and `b` hold pairs.
  const TileFamily<Real>& (*tiles)(Index columns);
  /// to[row * pitch + k] pairs columns 2k and 2k + 1 of a row.
  void (*pair_columns)(const InputMatrix<Real>& from, Real* to, Index pitch, Index rows, Index columns);
  /// to[row * pitch + column] pairs the element of `first` with that of `second`, which has the same strides or is
  /// `{}`. Rows are filled up to a whole vector with zeros.
  void (*pair_matrices)(const InputMatrix<Real>& first, const InputMatrix<Real>& second, Real* to, Index pitch,
                        Index rows, Index columns);
  /// 1 and 1.
  Real ones;

  /// to[k * pitch + column] pairs rows 2k and 2k + 1 of a column. Rows are filled up to a whole vector with zeros.
  [[gnu::noinline]] void pair_rows(const InputMatrix<Real>& from, Real* to, Index pitch, Index rows,
                                   Index columns) const {
    const InputMatrix<Real> even = from.with_strides(2 * from.row_stride, from.column_stride);
    if (rows > 1) pair_matrices(even, even.shifted(from.row_stride), to, pitch, rows / 2, columns);
    if (rows % 2 != 0) pair_matrices(even.from(rows / 2, 0), {}, to + rows / 2 * pitch, pitch, 1, columns);
  }
};

/// Null unless both operands are rounded to bf16 and the build has the instruction.
template <class Real>
const PairKernels<Real>* pairs_for(const InputMatrix<Real>& a, const InputMatrix<Real>& b) {
  const AutocastKernels* const rounding = a.rounding();
  const bool usable = sizeof(Real) == 4 && rounding && b.rounding() && rounding->vector_bytes == vector_bytes;
  return usable ? static_cast<const PairKernels<Real>*>(rounding->pairs) : nullptr;
}

/// Neighbouring bf16 values are a pair as they lie. Null unless `matrix` holds such, in lines that lie `stride` apart
/// and each start at a whole pair. They are only ever read as bytes.
template <class Real>
const Real* stored_pairs(const InputMatrix<Real>& matrix, Index stride) {
  const bool whole =
      stride % 2 == 0 && reinterpret_cast<std::uintptr_t>(matrix.template data<char>()) % sizeof(Real) == 0;
  return whole && !matrix.template holds<Real>() ? matrix.template data<Real>() : nullptr;
}

/// The product tiles for pairs, or for Reals if `pairs` is null.
template <class Real>
const TileFamily<Real>& product_tiles(const PairKernels<Real>* pairs, Index columns) {
  return pairs ? pairs->tiles(columns) : product_tiles<Real>(columns);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
