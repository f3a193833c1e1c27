#pragma once

#include "weft/cpu/epilogue.hpp"
#include "weft/cpu/matrix.hpp"
#include "weft/cpu/pairs.hpp"
#include "weft/cpu/register_tile.hpp"

// A matrix product, and the way round and the blocks in which it is worked out.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// result (rows, columns) = a (rows, depth) * b (depth, columns) + addend. Each matrix is written
/// `{pointer, row_stride, column_stride}` and has its own element type, so bf16 operands can give float sums.
template <class Real>
struct Gemm {
  Index rows, columns, depth;
  OutputMatrix<Real> result;
  InputMatrix<Real> a, b;
  /// Optional. A bias is `{bias, 0, 1}`; the result's own pointer and strides accumulate into it.
  InputMatrix<Real> addend = {};
  /// Optional.
  const Epilogue* epilogue = nullptr;

  Gemm transposed() const {
    return {columns, rows, depth, result.transposed(), b.transposed(), a.transposed(), addend.transposed(), epilogue};
  }
  /// At most `most_rows` by `most_columns` of the result, from (row, column).
  Gemm part(Index row, Index column, Index most_rows, Index most_columns) const {
    return {smaller(most_rows, rows - row),
            smaller(most_columns, columns - column),
            depth,
            result.from(row, column),
            a.from(row, 0),
            b.from(0, column),
            addend ? addend.from(row, column) : addend,
            epilogue};
  }
};

/// One thread's packing space. Keep it across calls of gemm_serial, and they allocate nothing.
template <class Real>
struct GemmWorkspace {
  LazyScratch<Real> a, b, result;
};

namespace gemm_parts {

// A strip of a passes over a panel of b, both in the core's own caches. The panels of a block wait in L3 for the next
// strip. Each is packed just before its first use, having been fetched during the one before.
inline constexpr Index block_depth = vector_bytes == 64 ? 512 : 384, strip_rows = vector_bytes == 64 ? 288 : 144;
inline constexpr Index block_columns = 1024, staged_side = 512;
/// b is read where it lies if its rows are no longer than this many panels.
inline constexpr Index near_panels = vector_bytes == 64 ? 4 : 1;
/// So it is with this few rows of a, and then a few of its rows at a time.
inline constexpr Index few_rows = 2 * max_tile_rows, shallow_depth = 16;

/// A product that is turned the way it runs fastest. The choice is made before any split, as it fixes the sums' order.
template <class Real>
struct Plan {
  Gemm<Real> product;
  bool turned, dots;
  /// How much of the depth is summed at once.
  Index depth;
};

/// Rough cycles for product tiles: the multiplies, then packing b, then transposing the result.
template <class Real>
Index tile_cost(const Gemm<Real>& p) {
  const Index packing = p.b.column_stride == 1 ? 1 : 4, unpacking = p.result.column_stride == 1 ? 0 : 4;
  return ceil_div(p.columns, lanes<Real>) * (p.rows * p.depth / 2 + packing * p.depth + unpacking * p.rows);
}

template <class Real>
[[gnu::noinline]] Plan<Real> plan(const Gemm<Real>& product) {
  Gemm<Real> ways[] = {product, product.transposed()};
  for (Gemm<Real>& p : ways) {
    if (p.columns == 1) p.b.column_stride = p.result.column_stride = p.addend.column_stride = 1;
    if (suits_dot_tile<Real>(p.columns, p.depth) && p.columns <= p.rows && p.a.column_stride == 1) {
      return {p, &p != ways, true, 16 * block_depth};
    }
  }
  const Index cost = tile_cost(ways[0]);
  const bool turned = tile_cost(ways[1]) < cost - cost / 8;
  const Gemm<Real>& p = ways[turned ? 1 : 0];
  const bool streams = p.rows <= few_rows && p.b.native() && p.b.column_stride == 1 && p.columns > block_depth;
  return {p, turned, false, streams ? shallow_depth : pairs_for(p.a, p.b) ? 2 * block_depth : block_depth};
}

}  // namespace gemm_parts
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
