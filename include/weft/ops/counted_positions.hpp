#pragma once

#include "weft/gpu/ordering.hpp"
#include "weft/tensor/op.hpp"

namespace weft::detail {

/// Each row-major position of `counts`, which are dense integers or flags on a GPU, as often as its count says. The
/// host waits for their sum, which is the result's size.
[[gnu::noinline]] inline Ref<Body> positions_counted_on_gpu(const Body& counts) {
  constexpr LayoutKind layout = LayoutKind::contiguous;
  const Device device = device_of(counts);
  const Index size = counts.shape.numel();
  if (size == 0) return allocate(DType::i64, {0}, layout, device);
  gpu::Ordering& ordering = gpu::table<gpu::Ordering>();
  const Ref<Body> ends = allocate(DType::i64, {size}, layout, device);
  ordering.scan({ends->shape, 0, layout}, gpu_view(counts), {}, gpu_view(*ends), false);
  const Ref<Body> total = rows_on_host(*view_of(*ends, {}, {}, layout, size - 1));
  Ref<Body> positions = allocate(DType::i64, {*reinterpret_cast<const i64*>(total->data())}, layout, device);
  ordering.repeat_positions(gpu_view(*ends), gpu_view(*positions));
  return positions;
}

}  // namespace weft::detail
