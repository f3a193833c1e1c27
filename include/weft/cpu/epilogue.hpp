#pragma once

#include "weft/core/shape.hpp"

namespace weft::detail::kernels {

/// Work on a product's result that is best done while each block of it is in cache.
class Epilogue {
 public:
  /// Called once for each element of the result, from any thread, when a block of them has its final values: `rows`
  /// runs of `columns` consecutive elements, `row_stride` apart. The kernel must not read the block afterwards.
  virtual void finish(const void* first, Index rows, Index row_stride, Index columns) const = 0;

  /// finish() on the top left corner of a MatrixView, whatever its strides.
  template <class Matrix>
  [[gnu::noinline]] void finish_corner(const Matrix& result, Index rows, Index columns) const {
    if (result.column_stride == 1) return finish(result.template data<void>(), rows, result.row_stride, columns);
    if (result.row_stride == 1) return finish(result.template data<void>(), columns, result.column_stride, rows);
    for (Index row = 0; row < rows; ++row) {
      finish(result.from(row, 0).template data<void>(), columns, result.column_stride, 1);
    }
  }

 protected:
  ~Epilogue() = default;
};

}  // namespace weft::detail::kernels
