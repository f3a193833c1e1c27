#pragma once

// Hands descriptors to cuDNN, and decides nothing. tests/gpu/host/cudnn.cuh has the same interface in plain loops.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "cudnn_objects.cuh"
#include "libraries/conv_algorithm.hpp"
#include "libraries/host_scalar.hpp"

namespace weft::detail::gpu::cudnn {

inline Index max_elements() { return INT32_MAX; }

/// Every call for a pass takes the same five objects, and the three passes differ in their order.
struct ConvArguments {
  ConvArguments(Device device, const ConvDescriptor& d, ConvMath math)
      : handle(per_thread<Handle>(device).get()),
        input(native(d.input)),
        output(native(d.output)),
        weight(native(d.weight)),
        conv(native(d, math)) {}

  template <class Call, class... Rest>
  cudnnStatus_t forward(Call call, Rest... rest) const {
    return call(handle, input.get(), weight.get(), conv.get(), output.get(), rest...);
  }
  template <class Call, class... Rest>
  cudnnStatus_t input_gradient(Call call, Rest... rest) const {
    return call(handle, weight.get(), output.get(), conv.get(), input.get(), rest...);
  }
  template <class Call, class... Rest>
  cudnnStatus_t weight_gradient(Call call, Rest... rest) const {
    return call(handle, input.get(), output.get(), conv.get(), weight.get(), rest...);
  }

  cudnnHandle_t handle;
  Owned<cudnnTensorStruct> input, output;
  Owned<cudnnFilterStruct> weight;
  Owned<cudnnConvolutionStruct> conv;
};

template <class Entry, class Ask>
std::vector<ConvSuggestion> suggestions_from(const Ask& ask) {
  // Each algorithm may be listed with and without the tensor cores.
  constexpr int most = 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
  Entry entries[most] = {};
  int count = 0;
  if (!accepted(ask(most, &count, entries), "cuDNN's choice of a convolution algorithm")) return {};
  std::vector<ConvSuggestion> suggestions;
  for (int at = 0; at < count; ++at) {
    const Entry& entry = entries[at];
    suggestions.push_back({{static_cast<int>(entry.algo), from_native(entry.mathType), entry.memory},
                           entry.status == CUDNN_STATUS_SUCCESS,
                           entry.determinism == CUDNN_DETERMINISTIC});
  }
  return suggestions;
}

/// By cuDNN's heuristics, which run nothing and so do not wait for the GPU.
inline std::vector<ConvSuggestion> suggest(Device device, const ConvDescriptor& d) {
  const ConvArguments with(device, d, d.math);
  if (d.pass == ConvPass::forward) {
    return suggestions_from<cudnnConvolutionFwdAlgoPerf_t>(
        [&](auto... rest) { return with.forward(cudnnGetConvolutionForwardAlgorithm_v7, rest...); });
  }
  if (d.pass == ConvPass::input_gradient) {
    return suggestions_from<cudnnConvolutionBwdDataAlgoPerf_t>(
        [&](auto... rest) { return with.input_gradient(cudnnGetConvolutionBackwardDataAlgorithm_v7, rest...); });
  }
  return suggestions_from<cudnnConvolutionBwdFilterAlgoPerf_t>(
      [&](auto... rest) { return with.weight_gradient(cudnnGetConvolutionBackwardFilterAlgorithm_v7, rest...); });
}

inline std::optional<std::size_t> workspace_size(Device device, const ConvDescriptor& d,
                                                 const ConvAlgorithm& algorithm) {
  const ConvArguments with(device, d, algorithm.math);
  std::size_t bytes = 0;
  cudnnStatus_t status;
  if (d.pass == ConvPass::forward) {
    status = with.forward(cudnnGetConvolutionForwardWorkspaceSize, cudnnConvolutionFwdAlgo_t(algorithm.number), &bytes);
  } else if (d.pass == ConvPass::input_gradient) {
    status = with.input_gradient(cudnnGetConvolutionBackwardDataWorkspaceSize,
                                 cudnnConvolutionBwdDataAlgo_t(algorithm.number), &bytes);
  } else {
    status = with.weight_gradient(cudnnGetConvolutionBackwardFilterWorkspaceSize,
                                  cudnnConvolutionBwdFilterAlgo_t(algorithm.number), &bytes);
  }
  if (!accepted(status, "cuDNN's sizing of a convolution's workspace")) return {};
  return bytes;
}

/// Writes the tensor that the pass finds, or adds to it.
inline void convolve(Device device, const ConvDescriptor& d, const ConvAlgorithm& algorithm, const ConvMemory& at,
                     bool accumulate) {
  const ConvArguments with(device, d, algorithm.math);
  const HostScalar alpha(1, d.input.type), beta(accumulate ? 1 : 0, d.input.type);
  if (d.pass == ConvPass::forward) {
    check(cudnnConvolutionForward(with.handle, alpha.address(), with.input.get(), at.input, with.weight.get(),
                                  at.weight, with.conv.get(), cudnnConvolutionFwdAlgo_t(algorithm.number), at.workspace,
                                  algorithm.workspace, beta.address(), with.output.get(), at.output),
          "cudnnConvolutionForward");
  } else if (d.pass == ConvPass::input_gradient) {
    check(cudnnConvolutionBackwardData(with.handle, alpha.address(), with.weight.get(), at.weight, with.output.get(),
                                       at.output, with.conv.get(), cudnnConvolutionBwdDataAlgo_t(algorithm.number),
                                       at.workspace, algorithm.workspace, beta.address(), with.input.get(), at.input),
          "cudnnConvolutionBackwardData");
  } else {
    check(
        cudnnConvolutionBackwardFilter(with.handle, alpha.address(), with.input.get(), at.input, with.output.get(),
                                       at.output, with.conv.get(), cudnnConvolutionBwdFilterAlgo_t(algorithm.number),
                                       at.workspace, algorithm.workspace, beta.address(), with.weight.get(), at.weight),
        "cudnnConvolutionBackwardFilter");
  }
}

/// False if cuDNN does not support it.
inline bool pool(Device device, const PoolDescriptor& d, const void* input, void* output) {
  const HostScalar alpha(1, d.input.type), beta(0, d.input.type);
  return accepted(cudnnPoolingForward(per_thread<Handle>(device).get(), native(d).get(), alpha.address(),
                                      native(d.input).get(), input, beta.address(), native(d.output).get(), output),
                  "cudnnPoolingForward");
}

/// The gradient of a mean depends on neither tensor of the forward pass, so their gradients stand in for them.
inline bool mean_pool_gradient(Device device, const PoolDescriptor& d, const void* of_output, void* of_input) {
  const HostScalar alpha(1, d.input.type), beta(0, d.input.type);
  const auto input = native(d.input), output = native(d.output);
  return accepted(
      cudnnPoolingBackward(per_thread<Handle>(device).get(), native(d).get(), alpha.address(), output.get(), of_output,
                           output.get(), of_output, input.get(), of_input, beta.address(), input.get(), of_input),
      "cudnnPoolingBackward");
}

}  // namespace weft::detail::gpu::cudnn
