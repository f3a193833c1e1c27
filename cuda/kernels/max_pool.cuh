#pragma once

#include <limits>

#include "kernels/assign.cuh"
#include "kernels/output_pixel.cuh"

namespace weft::detail::gpu {

/// Of equal values the first wins, and of NaNs the last, as on the CPU. `positions` may be null.
template <class Real>
struct MaxOfWindow {
  PoolShape shape;
  RealElements<Real> input, values;
  i64* positions;

  WEFT_DEVICE void operator()(Index index) const {
    const OutputPixel pixel(shape, index);
    const WindowAxis &depth = shape.axes[0], &height = shape.axes[1], &width = shape.axes[2];
    const WindowSpan slabs = depth.span(pixel.z), rows = height.span(pixel.y), columns = width.span(pixel.x);
    const Index origin = pixel.origin(shape);
    Real best = -std::numeric_limits<Real>::infinity();
    Index place = (slabs.first * height.inputs + rows.first) * width.inputs + columns.first;
    for (Index slab = slabs.first; slab < slabs.end; slab += slabs.step) {
      for (Index row = rows.first; row < rows.end; row += rows.step) {
        const Index line = (slab * height.inputs + row) * width.inputs;
        for (Index at = line + columns.first; at < line + columns.end; at += columns.step) {
          const Real value = input.load(origin + at * shape.channels);
          if (value > best || value != value) best = value, place = at;
        }
      }
    }
    values.store(index, best);
    if (positions != nullptr) positions[index] = place;
  }
};

inline void max_of_windows(const PoolShape& shape, const View& x, const View& values, const View& positions) {
  visit_compute_type(x.dtype, [&]<class Real>(Real) {
    for_each_index(
        x.device, values.shape.numel(),
        MaxOfWindow<Real>{shape, RealElements<Real>(x), RealElements<Real>(values), pointer<i64>(positions)});
  });
}

}  // namespace weft::detail::gpu
