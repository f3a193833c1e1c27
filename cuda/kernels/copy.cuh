#pragma once

#include "platform.cuh"

namespace weft::detail::gpu {

/// Where element `index`, counted in row-major order, lies at `strides`.
WEFT_HOST_DEVICE inline Index offset_of(Index index, const Shape& shape, const Strides& strides) {
  Index offset = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    offset += index % shape.begin()[axis] * strides.begin()[axis];
    index /= shape.begin()[axis];
  }
  return offset;
}

/// Writes `value` if there is no `from`.
template <class Word>
struct CopyElement {
  Word* to;
  const Word* from;
  Word value;
  Shape shape;
  Strides to_strides, from_strides;

  WEFT_DEVICE void operator()(Index index) const {
    to[offset_of(index, shape, to_strides)] = from != nullptr ? from[offset_of(index, shape, from_strides)] : value;
  }
};

}  // namespace weft::detail::gpu
