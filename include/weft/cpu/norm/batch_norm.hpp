#pragma once

#include "weft/cpu/norm/operands.hpp"
#include "weft/cpu/norm/slab.hpp"
#include "weft/cpu/norm/tile_kernels.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// Calls `visit(slab)` on slabs whose groups are each one channel of every sample.
template <class T>
[[gnu::noinline]] void for_each_batch_slab(const TileKernels<T>& kernels, NormSizes sizes, const T* input,
                                           const T* grad, T* output, FunctionRef<void(const Slab<T>&)> visit) {
  // In channels-last order, more samples are only more positions.
  if (kernels.input_is_channels_last && (grad == nullptr || kernels.grad_is_channels_last)) {
    sizes = {1, sizes.channels, sizes.samples * sizes.positions};
  }
  const SlabPlan plan(sizes, sizes.samples, 1, kernels.input_is_channels_last || kernels.grad_is_channels_last);
  const Index count = plan.slabs_across();
  parallel_for(count, plan.grain(count), [&](Index begin, Index end) {
    Slab<T> slab(plan, kernels, input, grad, output);
    for (Index index = begin; index < end; ++index) {
      slab.move_to(0, index);
      visit(slab);
    }
  });
}

/// Normalises each channel over all samples and positions. With `fixed`, the moments are given rather than measured.
template <class T>
void batch_norm_forward(const TileKernels<T>& kernels, const NormSizes& sizes, bool fixed, const NormForward<T>& job) {
  if (sizes.numel() == 0) return;
  for_each_batch_slab<T>(kernels, sizes, job.input, nullptr, job.output, [&](const Slab<T>& slab) {
    Moments* const moments = job.moments + slab.first_channel();
    if (!fixed) slab.measure();
    for (Index channel = 0; channel < slab.channels(); ++channel) {
      if (!fixed) moments[channel] = slab.moments(channel);
      slab.set_forward(channel, moments[channel], job.eps, job.weight, job.bias);
    }
    slab.write_tiles();
  });
}

template <class T>
void batch_norm_backward(const TileKernels<T>& kernels, const NormSizes& sizes, bool fixed,
                         const NormBackward<T>& job) {
  const auto put = [](Compute<T>* gradient, Index channel, double value) {
    if (gradient != nullptr) gradient[channel] = static_cast<Compute<T>>(value);
  };
  if (sizes.numel() == 0) {
    for (Index channel = 0; channel < sizes.channels; ++channel) {
      put(job.grad_weight, channel, 0);
      put(job.grad_bias, channel, 0);
    }
    return;
  }
  for_each_batch_slab<T>(kernels, sizes, job.input, job.grad, job.grad_input, [&](const Slab<T>& slab) {
    const Moments* const moments = job.moments + slab.first_channel();
    for (Index channel = 0; channel < slab.channels(); ++channel) slab.center_group(channel, moments[channel].mean);
    slab.sum_tiles();
    for (Index channel = 0; channel < slab.channels(); ++channel) {
      slab.set_backward(channel, moments[channel], job.eps, job.weight, fixed);
      put(job.grad_weight, slab.first_channel() + channel, slab.product(channel));
      put(job.grad_bias, slab.first_channel() + channel, slab.sum(channel));
    }
    if (job.grad_input != nullptr) slab.write_tiles();
  });
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
