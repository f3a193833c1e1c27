#pragma once

#include "weft/cpu/norm/operands.hpp"
#include "weft/cpu/norm/slab.hpp"
#include "weft/cpu/norm/sum_rows.hpp"
#include "weft/cpu/norm/tile_kernels.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// Normalises each of `groups` groups of channels in each sample, and writes (samples, groups) moments. `kernels` is
/// tile_kernels<T, InputLayout, no_gradient>. Each sample's weight and bias lie `parameter_stride` after the last
/// one's.
template <class T>
[[gnu::noinline]] void group_norm_forward(const TileKernels<T>& kernels, const NormSizes& sizes, Index groups,
                                          const NormForward<T>& job, Index parameter_stride = 0) {
  if (sizes.numel() == 0) return;
  const SlabPlan plan(sizes, 1, sizes.channels / groups, kernels.input_is_channels_last);
  const Index across = plan.slabs_across(), count = sizes.samples * across;
  parallel_for(count, plan.grain(count), [&](Index begin, Index end) {
    Slab<T> slab(plan, kernels, job.input, nullptr, job.output);
    for (Index index = begin; index < end; ++index) {
      slab.move_to(index / across, index % across);
      slab.measure();
      Moments* moments = job.moments + index / across * groups + slab.first_channel() / plan.group_size;
      const Index own = index / across * parameter_stride;
      for (Index first = 0; first < slab.channels(); first += plan.group_size, ++moments) {
        *moments = slab.moments(first);
        slab.set_forward(first, *moments, job.eps, job.weight + own, job.bias + own);
      }
      slab.write_tiles();
    }
  });
}

/// `kernels` is tile_kernels<T, InputLayout, GradLayout>. The input's gradient has the input's layout.
template <class T>
[[gnu::noinline]] void group_norm_backward(const TileKernels<T>& kernels, const NormSizes& sizes, Index groups,
                                           const NormBackward<T>& job) {
  // Samples with few positions share a row of partial sums, or the rows would be as large as the input.
  const Index block_size = ceil_div(32, larger(sizes.positions, 1));
  const Index blocks = sizes.numel() == 0 ? 0 : ceil_div(sizes.samples, block_size);
  const AffineSums<Compute<T>> affine(blocks, sizes.channels);
  if (blocks > 0) {
    const SlabPlan plan(sizes, 1, sizes.channels / groups,
                        kernels.input_is_channels_last || kernels.grad_is_channels_last);
    const Index across = plan.slabs_across(), count = blocks * across;
    parallel_for(count, plan.grain(count), [&](Index begin, Index end) {
      Slab<T> slab(plan, kernels, job.input, job.grad, job.grad_input);
      for (Index index = begin; index < end; ++index) {
        const Index block = index / across;
        for (Index sample = block * block_size; sample < smaller((block + 1) * block_size, sizes.samples); ++sample) {
          slab.move_to(sample, index % across);
          if (sample == block * block_size) affine.clear(block, slab.first_channel(), slab.channels());
          const Moments* const moments = job.moments + sample * groups + slab.first_channel() / plan.group_size;
          const Index slab_groups = slab.channels() / plan.group_size;
          for (Index g = 0; g < slab_groups; ++g) slab.center_group(g * plan.group_size, moments[g].mean);
          slab.sum_tiles();
          for (Index g = 0; g < slab_groups; ++g)
            slab.set_backward(g * plan.group_size, moments[g], job.eps, job.weight, false);
          slab.add_to(affine.weight(block), affine.bias(block));
          if (job.grad_input != nullptr) slab.write_tiles();
        }
      }
    });
  }
  affine.finish(job.grad_weight, job.grad_bias);
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
