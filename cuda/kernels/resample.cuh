#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "kernels/assign.cuh"
#include "kernels/output_pixel.cuh"
#include "weft/gpu/runtime.hpp"
#include "weft/gpu/windows.hpp"

// The host lists each axis's map, by the CPU's own rules, and queues one small upload. A thread then gathers one
// element, in the gradient too, so there are no atomics and every run gives the same bits.
namespace weft::detail::gpu {

/// A table starts with an entry for each output position of the three axes in turn, and one more, whose `source` is
/// where that position's taps start in the table.
template <class Real>
struct AxisTap {
  Index source;
  Real weight;
};

/// `shape` is that of the map to apply, so it has been turned round already if that is `transposed`.
template <class Real>
std::vector<AxisTap<Real>> tabulate_taps(const PoolShape& shape, TapLister list, bool transposed) {
  const auto for_each_tap = [&](const auto& use) {
    Index first = 0;
    for (int slot = 0; slot < 3; first += shape.axes[slot++].outputs) {
      list(slot, [&](Index output, Index input, double weight) {
        use(first + (transposed ? input : output),
            AxisTap<Real>{transposed ? output : input, static_cast<Real>(weight)});
      });
    }
  };
  const Index positions = shape.axes[0].outputs + shape.axes[1].outputs + shape.axes[2].outputs;
  std::vector<Index> next(positions + 1);
  for_each_tap([&](Index position, const AxisTap<Real>& /*tap*/) { ++next[position + 1]; });
  next[0] = positions + 1;
  for (Index position = 0; position < positions; ++position) next[position + 1] += next[position];
  std::vector<AxisTap<Real>> taps(next.back());
  for (Index position = 0; position <= positions; ++position) taps[position].source = next[position];
  for_each_tap([&](Index position, const AxisTap<Real>& tap) { taps[next[position]++] = tap; });
  return taps;
}

template <class Real>
struct GatherTaps {
  PoolShape shape;
  RealElements<Real> input, output;
  const AxisTap<Real>* taps;

  WEFT_DEVICE void operator()(Index index) const {
    const OutputPixel pixel(shape, index);
    const Index origin = pixel.origin(shape);
    const AxisTap<Real>* const slabs = taps + pixel.z;
    const AxisTap<Real>* const rows = taps + shape.axes[0].outputs + pixel.y;
    const AxisTap<Real>* const columns = taps + shape.axes[0].outputs + shape.axes[1].outputs + pixel.x;
    Real total = 0;
    for (Index slab = slabs[0].source; slab < slabs[1].source; ++slab) {
      for (Index row = rows[0].source; row < rows[1].source; ++row) {
        const Index line = (taps[slab].source * shape.axes[1].inputs + taps[row].source) * shape.axes[2].inputs;
        Real along = 0;
        for (Index column = columns[0].source; column < columns[1].source; ++column) {
          along += taps[column].weight * input.load(origin + (line + taps[column].source) * shape.channels);
        }
        total += taps[slab].weight * taps[row].weight * along;
      }
    }
    output.store(index, total);
  }
};

inline void gather_taps(PoolShape shape, TapLister list, bool transposed, const View& x, const View& result) {
  if (transposed) {
    for (WindowAxis& axis : shape.axes) std::swap(axis.inputs, axis.outputs);
  }
  visit_compute_type(x.dtype, [&]<class Real>(Real) {
    const std::vector<AxisTap<Real>> taps = tabulate_taps<Real>(shape, list, transposed);
    const Workspace<AxisTap<Real>> uploaded(x.device, static_cast<Index>(taps.size()));
    table<Runtime>().transfer(uploaded.address(), x.device, taps.data(), Device::cpu(), taps.size() * sizeof taps[0]);
    for_each_index(x.device, result.shape.numel(),
                   GatherTaps<Real>{shape, RealElements<Real>(x), RealElements<Real>(result), uploaded.data()});
  });
}

}  // namespace weft::detail::gpu
