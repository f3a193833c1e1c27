#pragma once

#include <atomic>

#include "weft/cpu/optimizer_steps.hpp"

// An optimizer's kernels are compiled only for the element types that a program uses. Whatever gives a parameter
// another type leaves that type's kernels here, where an optimizer made earlier finds them.
namespace weft::detail {

template <class Step>
using StepKernel = void (*)(const Step&, const kernels::StepOperands&, Index begin, Index end);

/// By DType. Null for a type that no parameter has had.
template <class Step>
inline constinit std::atomic<StepKernel<Step>> step_kernels[4] = {};

template <class Step, Floating T>
void enable_step() {
  step_kernels<Step>[static_cast<int>(dtype_of<T>)].store(kernels::take_step<Step, T>, std::memory_order_relaxed);
}

template <Floating T>
void enable_training() {
  enable_step<kernels::AdamStep, T>();
  enable_step<kernels::SgdStep, T>();
}

}  // namespace weft::detail
