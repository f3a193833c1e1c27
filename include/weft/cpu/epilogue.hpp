#pragma once

#include "weft/core/shape.hpp"

namespace weft::detail::kernels {

/// Work on a product's result that is best done while each block of it is in cache.
class Epilogue {
 public:
  /// Called once for each element of the result, from any thread, when a block of them has its final values: `rows`
  /// runs of `columns` consecutive elements, `row_stride` apart. The kernel must not read the block afterwards.
  virtual void finish(const void* first, Index rows, Index row_stride, Index columns) const = 0;

 protected:
  ~Epilogue() = default;
};

}  // namespace weft::detail::kernels
