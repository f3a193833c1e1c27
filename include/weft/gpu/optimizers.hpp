#pragma once

#include "weft/core/optimizer_steps.hpp"
#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

/// Floating elements with no gap between them.
struct PackedRun {
  void* data = nullptr;
  Index size = 0;
  DType dtype = DType::f32;
  Device device;
};

template <class Step>
struct StepJob {
  Step step = {};
  portable::StepOperands operands = {};
  Index size = 0;
  DType dtype = DType::f32;
  Device device;
};

/// Passes over lists of tensors, of any floating types and on any GPUs. Each launch takes many tensors.
struct Optimizers {
  virtual void step(const StepJob<portable::AdamStep>* jobs, Index count) = 0;
  virtual void step(const StepJob<portable::SgdStep>* jobs, Index count) = 0;

  /// The double `result` becomes the p-norm of the runs, and of other elements whose sum of |x|^power is `others`. For
  /// an infinite power, that is their largest |x|.
  virtual void norm(const PackedRun* runs, Index count, double power, double others, const View& result) = 0;
  /// x = clamp(x * scale, -limit, limit). NaN stays.
  virtual void scale_clamp(const PackedRun* runs, Index count, double scale, double limit) = 0;
  /// Applies clipping_scale() for the double `norm`.
  virtual void clip(const PackedRun* runs, Index count, const View& norm, double max_norm) = 0;
  /// For contiguous doubles.
  virtual void dot(const View& a, const View& b, const View& result) = 0;

 protected:
  ~Optimizers() = default;
};

}  // namespace weft::detail::gpu
