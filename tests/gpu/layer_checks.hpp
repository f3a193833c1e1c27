#pragma once

#include <cmath>
#include <vector>

#include "support/checks.hpp"
#include "weft/gpu/math_settings.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/random.hpp"
#include "weft/tensor/grad.hpp"
#include "weft/tensor/to_device.hpp"

namespace weft::layer_checks {

template <class T>
using Inputs = std::vector<DynTensor<T>>;
template <class T>
using Function = DynTensor<T> (*)(const Inputs<T>&);

/// Sets what the CUDA libraries may trade for speed until the end of the scope. By default, that is nothing.
class MathScope {
 public:
  explicit MathScope(CudaMath math = {.tf32_convolution = false}) { set_cuda_math(math); }
  MathScope(const MathScope&) = delete;
  MathScope& operator=(const MathScope&) = delete;
  ~MathScope() { set_cuda_math(previous_); }

 private:
  CudaMath previous_ = cuda_math();
};

/// The result of `f` on `device`, and then the gradient of each input, end to end. The same seed serves every call.
template <class T>
test::Values outcome(Device device, Function<T> f, const std::vector<Shape>& shapes, LayoutKind layout) {
  manual_seed(5);
  const auto draw = [&](const Shape& shape) { return to(detail::to_dense(randn<T>(shape), layout), device).detach(); };
  Inputs<T> inputs;
  for (const Shape& shape : shapes) inputs.push_back(draw(shape).requires_grad_());
  const DynTensor<T> result = f(inputs);
  result.backward(draw(result.shape()));
  test::Values all = test::values(result);
  for (const DynTensor<T>& input : inputs) {
    for (const double value : test::values(input.grad())) all.push_back(value);
  }
  return all;
}

/// Whether the GPU gives the CPU's result and gradients in both dense layouts, to within `tolerance` of the largest.
template <class T>
bool agrees(Function<T> f, const std::vector<Shape>& shapes, double tolerance) {
  for (const LayoutKind layout : {LayoutKind::contiguous, LayoutKind::channels_last}) {
    test::Values got = outcome(Device::cuda(), f, shapes, layout), want = outcome(Device::cpu(), f, shapes, layout);
    double largest = 1;
    for (const double value : want) largest = std::abs(value) > largest ? std::abs(value) : largest;
    for (test::Values* values : {&got, &want}) {
      for (double& value : *values) value /= largest;
    }
    if (!test::near(got, want, tolerance)) return false;
  }
  return true;
}

}  // namespace weft::layer_checks
