#pragma once

// cuda/device/cudnn.cuh in plain loops. It holds a descriptor to cuDNN's documented rules, and computes from it alone.

#include <cmath>
#include <cstring>
#include <optional>
#include <vector>

#include "cudnn_images.cuh"
#include "libraries/conv_algorithm.hpp"
#include "weft/core/device.hpp"

namespace weft::detail::gpu::cudnn {

inline Index max_elements() { return mock::libraries.max_elements; }

/// Leads with algorithms that must not be taken: one that cannot run, and one that would narrow floats. Like cuDNN's
/// own tables, it has nothing for doubles in NHWC.
inline std::vector<ConvSuggestion> suggest(Device /*device*/, const ConvDescriptor& d) {
  ++mock::libraries.algorithm_searches;
  const bool supported = d.input.type != DType::f64 || d.weight.format == TensorFormat::nchw;
  return {{{0, d.math, 0}, false, true},
          {{1, ConvMath::converting, 0}, supported, false},
          {{2, ConvMath::standard, 0}, supported, true}};
}

inline std::optional<std::size_t> workspace_size(Device /*device*/, const ConvDescriptor& d,
                                                 const ConvAlgorithm& /*one*/) {
  return d.pass == ConvPass::forward ? 0 : 100;
}

inline void validate(const ConvDescriptor& d, const ConvAlgorithm& algorithm) {
  using mock::require;
  require(d.weight.rank == d.input.rank && d.weight.type == d.input.type, "the filter has the input's rank and type");
  require(is_packed(d.input, d.weight.format) && is_packed(d.output, d.weight.format), "all are packed in one format");
  require(d.groups > 0 && d.weight.sizes[1] * d.groups == d.input.sizes[1], "the filter has a group's input channels");
  require(d.weight.sizes[0] == d.output.sizes[1] && d.weight.sizes[0] % d.groups == 0, "the filter has all outputs");
  require(d.compute == (d.input.type == DType::f64 ? DType::f64 : DType::f32), "the types are a listed configuration");
  require(d.input.type != DType::f64 || d.weight.format == TensorFormat::nchw, "doubles are in NCHW");
  require(algorithm.number != 0, "the algorithm is one that the chooser gave a good status");
  require(algorithm.math != ConvMath::converting || size_of(d.input.type) == 2, "floats are not narrowed unasked");
  require(d.math != ConvMath::fma || algorithm.math == ConvMath::fma, "TF32 stays off if it was turned off");
  require(algorithm.workspace >= workspace_size({}, d, algorithm), "the workspace is large enough");
}

/// One pair of channels of one image. Of the three planes, the one that the pass finds is added to.
inline void convolve_planes(ConvPass pass, const std::vector<std::vector<Reach>>& windows, double* x, double* w,
                            double* y) {
  for (const std::vector<Reach>& window : windows) {
    for (const Reach *at = window.data(), *end = at + window.size(); at != end; ++at) {
      if (pass == ConvPass::forward) *y += x[at->pixel] * w[at->tap];
      if (pass == ConvPass::input_gradient) x[at->pixel] += *y * w[at->tap];
      if (pass == ConvPass::weight_gradient) w[at->tap] += *y * x[at->pixel];
    }
    ++y;
  }
}

inline void convolve(Device /*device*/, const ConvDescriptor& d, const ConvAlgorithm& algorithm, const ConvMemory& at,
                     bool accumulate) {
  ++mock::libraries.convolutions;
  validate(d, algorithm);
  if (algorithm.workspace > 0) std::memset(at.workspace, 0xFF, algorithm.workspace);
  Images input(d.input), weight(d.weight), output(d.output);
  if (accumulate || d.pass != ConvPass::forward) output.load(at.output);
  if (accumulate || d.pass != ConvPass::input_gradient) input.load(at.input);
  if (accumulate || d.pass != ConvPass::weight_gradient) weight.load(at.weight);
  const auto windows = reaches(d.input, d.output, &d.weight.sizes[2], d.padding, d.stride, d.dilation);
  const Index group_inputs = weight.sizes[1], group_outputs = weight.sizes[0] / d.groups;
  for (Index item = 0; item < input.sizes[0]; ++item) {
    for (Index k = 0; k < weight.sizes[0]; ++k) {
      for (Index c = 0; c < group_inputs; ++c) {
        convolve_planes(d.pass, windows, input.plane(item, k / group_outputs * group_inputs + c), weight.plane(k, c),
                        output.plane(item, k));
      }
    }
  }
  if (d.pass == ConvPass::forward) output.store(at.output);
  if (d.pass == ConvPass::input_gradient) input.store(at.input);
  if (d.pass == ConvPass::weight_gradient) weight.store(at.weight);
}

/// Calls `use(x, y, divisor)` for each element of each window.
template <class Use>
void for_each_pooled(const PoolDescriptor& d, Images& input, Images& output, const Use& use) {
  ++mock::libraries.pools;
  mock::require(d.input.sizes[1] == d.output.sizes[1], "a pool keeps its channels");
  Index whole = 1;
  for (int axis = 0; axis < d.input.rank - 2; whole *= d.window[axis++]) {
    mock::require(d.padding[axis] < d.window[axis], "the padding is smaller than the window");
  }
  const auto windows = reaches(d.input, d.output, d.window.data(), d.padding, d.stride, {1, 1, 1});
  for (Index plane = 0; plane < input.sizes[0] * input.sizes[1]; ++plane) {
    double *const x = input.plane(0, plane), *y = output.plane(0, plane);
    for (const std::vector<Reach>& window : windows) {
      const Index divisor = d.mode == PoolMode::mean_with_padding ? whole : static_cast<Index>(window.size());
      for (const Reach& at : window) use(x[at.pixel], *y, static_cast<double>(divisor));
      ++y;
    }
  }
}

/// Refuses bf16, as cuDNN does on some GPUs.
inline bool pool(Device /*device*/, const PoolDescriptor& d, const void* from, void* to) {
  if (d.input.type == DType::bf16) return false;
  Images input(d.input), output(d.output);
  input.load(from);
  for_each_pooled(d, input, output, [](double x, double& y, double divisor) { y += x / divisor; });
  output.store(to);
  return true;
}

inline bool mean_pool_gradient(Device /*device*/, const PoolDescriptor& d, const void* of_output, void* of_input) {
  if (d.input.type == DType::bf16) return false;
  Images input(d.input), output(d.output);
  output.load(of_output);
  for_each_pooled(d, input, output, [](double& x, double y, double divisor) { x += y / divisor; });
  input.store(of_input);
  return true;
}

}  // namespace weft::detail::gpu::cudnn
