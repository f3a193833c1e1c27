#pragma once

#include <algorithm>
#include <vector>

#include "kernels/tensor_lists.cuh"
#include "weft/gpu/optimizers.hpp"

namespace weft::detail::gpu::lists {

template <class Step, class T>
struct StepKernel {
  using Real = Compute<T>;
  /// Groups of parameters, and those that have stepped more or less often, differ in their coefficients.
  static constexpr int max_updates = 8;

  struct Entry {
    portable::StepOperands operands;
    Index size;
    int update;
  };

  Batch<Entry, 56> batch;
  typename Step::template Update<Real> updates[max_updates];

  WEFT_INLINE void operator()(const Block& block) const {
    batch.for_share(block, [&](const Entry& entry, Index first, int count) {
      const portable::StepOperands& operands = entry.operands;
      const int states = operands.states();
      Few<T> values = load_few<T>(operands.parameter, first, count), kept[Step::max_states] = {};
      const Few<T> gradient = load_few<T>(operands.gradient, first, count);
      WEFT_UNROLL
      for (int s = 0; s < Step::max_states; ++s) {
        if (s < states) kept[s] = load_few<Real>(operands.state[s], first, count);
      }
      WEFT_UNROLL
      for (int k = 0; k < neighbours; ++k) {
        Real state[Step::max_states];
        for (int s = 0; s < Step::max_states; ++s) state[s] = kept[s].at[k];
        values.at[k] = updates[entry.update](values.at[k], gradient.at[k], state, states);
        for (int s = 0; s < Step::max_states; ++s) kept[s].at[k] = state[s];
      }
      store_few<T>(operands.parameter, first, count, values);
      WEFT_UNROLL
      for (int s = 0; s < Step::max_states; ++s) {
        if (s < states) store_few<Real>(operands.state[s], first, count, kept[s]);
      }
    });
  }
};

/// Launches whenever the kernel has no room for another tensor, or for its coefficients.
template <class T, class Step>
void step_each(Device device, const std::vector<const StepJob<Step>*>& jobs) {
  using Kernel = StepKernel<Step, T>;
  for (auto next = jobs.begin(); next != jobs.end();) {
    Kernel kernel{};
    Step steps[Kernel::max_updates];
    for (int known = 0; next != jobs.end() && !kernel.batch.full(); ++next) {
      const StepJob<Step>& job = **next;
      const auto update = static_cast<int>(std::find(steps, steps + known, job.step) - steps);
      if (update == Kernel::max_updates) break;
      if (update == known) {
        steps[known++] = job.step;
        kernel.updates[update] = job.step.template in<Compute<T>>();
      }
      portable::StepOperands operands = job.operands;
      for (void** address : {&operands.parameter, &operands.gradient}) *address = pointer<void>(*address);
      for (void*& address : operands.state) address = pointer<void>(address);
      kernel.batch.add({operands, job.size, update});
    }
    launch(device, kernel.batch.blocks(), kernel);
  }
}

}  // namespace weft::detail::gpu::lists
