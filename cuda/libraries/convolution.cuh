#pragma once

#include <cstddef>
#include <optional>
#include <tuple>
#include <utility>

#include "cudnn.cuh"
#include "libraries/bounded_cache.hpp"
#include "libraries/staged.cuh"

// The three passes of a convolution on cuDNN, which wants all three tensors dense, and in one format and type.
namespace weft::detail::gpu {

struct ConvPlan {
  ConvDescriptor descriptor;
  ConvAlgorithm algorithm;
  LayoutKind layout;
};

/// Each thread asks cuDNN once for each shape, and remembers refusals too.
inline std::optional<ConvAlgorithm> algorithm_for(Device device, const ConvDescriptor& descriptor, bool deterministic) {
  static thread_local BoundedCache<std::tuple<int, bool, ConvDescriptor>, std::optional<ConvAlgorithm>> known(1024);
  return known.find_or_make({device.index(), deterministic, descriptor}, [&] {
    return choose_algorithm(cudnn::suggest(device, descriptor), descriptor.math, deterministic,
                            [&](const ConvAlgorithm& one) { return cudnn::workspace_size(device, descriptor, one); });
  });
}

/// Not every shape has an algorithm in NHWC or in 16 bits, so those give way in turn.
inline ConvPlan plan_convolution(Device device, ConvPass pass, const ConvSizes& sizes, DType factors,
                                 LayoutKind wanted) {
  const CudaMath math = cuda_math();
  const DType wide = factors == DType::f64 ? factors : DType::f32;
  for (const auto& [type, layout] : {std::pair(factors, wanted), std::pair(factors, LayoutKind::contiguous),
                                     std::pair(wide, LayoutKind::contiguous)}) {
    const ConvDescriptor descriptor = layout == LayoutKind::channels_last
                                          ? describe_convolution<channels_last>(pass, sizes, type, math)
                                          : describe_convolution<contiguous>(pass, sizes, type, math);
    if (const auto algorithm = algorithm_for(device, descriptor, math.deterministic_convolution)) {
      return {descriptor, *algorithm, layout};
    }
  }
  fail("conv", {"cuDNN has no ", math.deterministic_convolution ? "deterministic " : "",
                "algorithm for an input of shape ", sizes.input(), " and a weight of shape ", sizes.weight(), "."});
}

/// `tensor` as the plan wants it, at the start of each axis of `shape`.
inline Staged staged_for_cudnn(const View& tensor, const Shape& shape, const ConvPlan& plan) {
  const DType type = plan.descriptor.input.type;
  const Strides strides = dense_strides(plan.layout, shape);
  if (is_aligned_for_cudnn(tensor.data) && tensor.dtype == type && tensor.shape == shape &&
      same_addresses(shape, tensor.strides, strides)) {
    return Staged(tensor);
  }
  return {tensor, type, strides, shape.numel()};
}

inline View images_of(View batch, Index first, Index count) {
  batch.data = static_cast<std::byte*>(batch.data) + first * batch.strides[0] * size_of(batch.dtype);
  batch.shape[0] = count;
  return batch;
}

/// The optional `bias`, repeated over all axes of `shape` but the channels.
inline View bias_over(View bias, const Shape& shape) {
  if (!bias.defined) return bias;
  bias.layout = LayoutKind::strided;
  bias.strides = Strides::filled(shape.rank(), 0).with(1, bias.strides[0]);
  bias.shape = shape;
  return bias;
}

/// The sizes of each call of cuDNN.
inline ConvSizes sizes_per_call(const ConvSizes& whole) {
  const ConvSizes even{with_even_padding(whole.shape), whole.rank};
  const Index limit = cudnn::max_elements(), images = images_per_call(even.shape, limit);
  if (images == 0 || even.weight().numel() > limit) {
    fail("conv",
         {"got an input of shape ", whole.input(), " and a weight of shape ", whole.weight(), ", expected at most ",
          limit, " elements in the weight and in each image, which is all that cuDNN can index."});
  }
  return {even.shape.with_batch(images), whole.rank};
}

inline void convolve_on_cudnn(ConvPass pass, const ConvSizes& whole, DType factors, const View& input,
                              const View& weight, const View& output, const View& bias) {
  const bool forward = pass == ConvPass::forward, finds_input = pass == ConvPass::input_gradient;
  const bool finds_weight = pass == ConvPass::weight_gradient;
  if (input.shape.numel() == 0 || weight.shape.numel() == 0 || output.shape.numel() == 0) {
    const View& result = forward ? output : finds_input ? input : weight;
    return assign_sum(result, {}, bias_over(bias, result.shape));
  }
  const ConvSizes sizes = sizes_per_call(whole);
  const ConvPlan plan = plan_convolution(input.device, pass, sizes, factors, dense_kind(input.layout, output.layout));
  const Workspace<std::byte> workspace(input.device, static_cast<Index>(plan.algorithm.workspace));
  const Staged filter = staged_for_cudnn(weight, sizes.weight(), plan);
  if (!finds_weight) filter.read();
  for (Index first = 0, count = sizes.shape.batch; first < whole.shape.batch; first += count) {
    const Staged in = staged_for_cudnn(images_of(input, first, count), sizes.input(), plan);
    const Staged out = staged_for_cudnn(images_of(output, first, count), sizes.output(), plan);
    if (!finds_input) in.read();
    if (!forward) out.read();
    cudnn::convolve(input.device, plan.descriptor, plan.algorithm,
                    {in.data(), filter.data(), out.data(), workspace.data()}, finds_weight && first > 0);
    if (const Staged& result = forward ? out : in; !finds_weight) result.write(bias_over(bias, result.view().shape));
  }
  if (finds_weight) filter.write();
}

}  // namespace weft::detail::gpu
