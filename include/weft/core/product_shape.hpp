#pragma once

#include "weft/core/shape.hpp"

namespace weft::detail {

/// The size of one axis of a product, and its stride in a, b and the result. The stride is 0 in a tensor that lacks it.
struct ProductExtent {
  Index size = 1, a = 0, b = 0, result = 0;
};

/// The leading axes of a batched product.
struct GemmBatch {
  struct Offsets {
    Index a = 0, b = 0, result = 0;
  };

  Shape shape = {};
  Strides a_strides = {}, b_strides = {}, result_strides = {};

  Offsets offsets(Index item) const {
    Offsets at;
    for (int axis = shape.rank() - 1; axis >= 0; item /= shape[axis--]) {
      at.a += item % shape[axis] * a_strides[axis];
      at.b += item % shape[axis] * b_strides[axis];
      at.result += item % shape[axis] * result_strides[axis];
    }
    return at;
  }
};

/// result (rows, columns) = a (rows, depth) * b (depth, columns), for each item of the batch.
struct ProductShape {
  ProductExtent rows, columns, depth;
  GemmBatch batch = {};
};

}  // namespace weft::detail
