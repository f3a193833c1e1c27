#pragma once

#include "weft/gpu/optimizers.hpp"
#include "weft/tensor/elements.hpp"

// Norms that stay on a GPU, for optimizers and for scaling. Nothing here is recorded.
namespace weft::detail {

/// For a tensor with no gap between its elements.
inline gpu::PackedRun packed_run(const Body& packed) {
  return {packed.address(), packed.shape.numel(), packed.dtype, device_of(packed)};
}

/// gpu::Optimizers::norm of at least one run, as a double beside the first.
[[gnu::noinline]] inline Ref<Body> norm_on_gpu(const gpu::PackedRun* runs, Index count, double power,
                                               double others = 0) {
  Ref<Body> result = allocate(DType::f64, {}, LayoutKind::contiguous, runs->device);
  gpu::table<gpu::Optimizers>().norm(runs, count, power, others, gpu_view(*result));
  return result;
}

inline Ref<Body> norm_on_gpu(const Body& packed, double power) {
  const gpu::PackedRun run = packed_run(packed);
  return norm_on_gpu(&run, 1, power);
}

/// The value of a tensor of one double. If that is on a GPU, the host waits for it.
[[gnu::noinline]] inline double read_double(Body& number) {
  return *reinterpret_cast<const double*>(rows_on_host(number)->data());
}

}  // namespace weft::detail
