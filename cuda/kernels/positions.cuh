#pragma once

#include "platform.cuh"
#include "weft/core/picking.hpp"

// Lists of positions, made where they are used so that nothing is sent from the host.
namespace weft::detail::gpu {

struct ListPadded {
  PaddedPosition rule;
  i64* positions;

  WEFT_DEVICE void operator()(Index k) const { positions[k] = rule(k); }
};

struct ListOffset {
  TableAxes axes;
  i64* positions;

  WEFT_DEVICE void operator()(Index k) const { positions[k] = axes.offset(k); }
};

struct ListCoordinate {
  Shape shape;
  const i64* positions;
  i64* rows;

  WEFT_DEVICE void operator()(Index index) const {
    const int axis = static_cast<int>(index % shape.rank());
    rows[index] = positions[index / shape.rank()] / shape.product(axis + 1, shape.rank()) % shape.begin()[axis];
  }
};

}  // namespace weft::detail::gpu
