#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

#include "weft/core/conv_shape.hpp"
#include "weft/core/element.hpp"
#include "weft/core/layout.hpp"
#include "weft/core/window_axis.hpp"
#include "weft/gpu/products.hpp"

// The contents of cuDNN's descriptors, as plain values. It takes two or three spatial axes, so a line is an image of
// one row. Its sizes are ints, and the caller sees to it that they fit.
namespace weft::detail::gpu {

/// The tensor cores' kernels load 16 bytes at a time.
inline bool is_aligned_for_cudnn(const void* address) { return reinterpret_cast<std::uintptr_t>(address) % 16 == 0; }

enum class TensorFormat : std::uint8_t { nchw, nhwc };

template <DenseLayout Layout>
inline constexpr TensorFormat format_of = std::same_as<Layout, channels_last> ? TensorFormat::nhwc : TensorFormat::nchw;

using AxisInts = std::array<int, 5>;
using SpatialInts = std::array<int, 3>;

/// Sizes are in the order (N, C, spatial...) whatever the layout.
struct TensorDescriptor {
  DType type;
  int rank;
  AxisInts sizes, strides;

  auto operator<=>(const TensorDescriptor&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// A filter has no strides: it is dense in its format. Sizes are (K, C / groups, spatial...) in both.
struct FilterDescriptor {
  DType type;
  TensorFormat format;
  int rank;
  AxisInts sizes;

  auto operator<=>(const FilterDescriptor&) const = default;  // NOLINT(modernize-use-nullptr)
};

inline AxisInts as_ints(const Shape& values) {
  AxisInts ints{};
  for (int axis = 0; axis < values.rank(); ++axis) ints.at(axis) = static_cast<int>(values[axis]);
  return ints;
}

/// cuDNN tells the format from the strides, those of axes of size 1 included, so they come from the policy.
template <DenseLayout Layout>
TensorDescriptor describe_tensor(DType type, const Shape& shape) {
  return {type, shape.rank(), as_ints(shape), as_ints(Layout::strides(shape))};
}

/// `standard` is CUDNN_DEFAULT_MATH, which allows TF32. `converting` may narrow floats to f16.
enum class ConvMath : std::uint8_t { standard, tensor_cores, converting, fma };

/// A cross-correlation.
struct ConvDescriptor {
  ConvPass pass;
  TensorDescriptor input, output;
  FilterDescriptor weight;
  SpatialInts padding, stride, dilation;
  int groups;
  DType compute;
  ConvMath math;

  auto operator<=>(const ConvDescriptor&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct ConvMemory {
  void *input, *weight, *output, *workspace;
};

/// cuDNN pads both ends of an axis alike, and derives the output's size from the input's. This grows either at its end
/// until they agree: the input for `same_padding` with an even reach, the output for a large `output_padding`.
inline ConvShape with_even_padding(ConvShape shape) {
  for (ConvAxis& axis : shape.axes) {
    const Index unpadded_reach = axis.dilation * (axis.kernel - 1) + 1 - 2 * axis.padding;
    axis.input = larger(axis.input, (axis.output - 1) * axis.stride + unpadded_reach);
    axis.output = (axis.input - unpadded_reach) / axis.stride + 1;
  }
  return shape;
}

/// How many images to give cuDNN at once, so that no tensor has more than `limit` elements; 0 if one has too many. It
/// divides the batch, so that one plan serves all the calls.
inline Index images_per_call(const ConvShape& shape, Index limit) {
  const Index image = larger(shape.in_channels * shape.input_pixels(), shape.out_channels * shape.output_pixels());
  Index images = smaller(shape.batch, limit / image);
  while (images > 0 && shape.batch % images != 0) --images;
  return images;
}

template <DenseLayout Layout>
ConvDescriptor describe_convolution(ConvPass pass, const ConvSizes& given, DType type, CudaMath math) {
  const ConvSizes sizes{given.shape, given.rank == 3 ? 3 : 2};
  const ConvMath for_floats = math.tf32_convolution ? ConvMath::standard : ConvMath::fma;
  ConvDescriptor descriptor{.pass = pass,
                            .input = describe_tensor<Layout>(type, sizes.input()),
                            .output = describe_tensor<Layout>(type, sizes.output()),
                            .weight = {type, format_of<Layout>, sizes.rank + 2, as_ints(sizes.weight())},
                            .padding = {},
                            .stride = {},
                            .dilation = {},
                            .groups = static_cast<int>(sizes.shape.groups),
                            .compute = type == DType::f64 ? DType::f64 : DType::f32,
                            .math = type == DType::f32   ? for_floats
                                    : type == DType::f64 ? ConvMath::standard
                                                         : ConvMath::tensor_cores};
  for (int at = 0; at < sizes.rank; ++at) {
    const ConvAxis& axis = sizes.shape.axes[3 - sizes.rank + at];
    descriptor.padding.at(at) = static_cast<int>(axis.padding);
    descriptor.stride.at(at) = static_cast<int>(axis.stride);
    descriptor.dilation.at(at) = static_cast<int>(axis.dilation);
  }
  return descriptor;
}

enum class PoolMode : std::uint8_t { mean_with_padding, mean_without_padding };

struct PoolDescriptor {
  PoolMode mode;
  TensorDescriptor input, output;
  SpatialInts window, padding, stride;

  bool operator==(const PoolDescriptor&) const = default;
};

/// With windows of a thousand elements, cuDNN is known to fail or to give wrong values.
inline constexpr Index largest_cudnn_window = 256;

/// Nothing if cuDNN cannot express the pool: a dilation, a last window that hangs over the padding, adaptive windows
/// that differ in size or are too large, or more than `limit` elements. `batch` is the size of the first axis.
inline std::optional<PoolDescriptor> describe_pool(PoolMode mode, const PoolShape& pool, Index batch, DType type,
                                                   Index limit) {
  Shape input{batch, pool.images / batch * pool.channels}, output = input;
  PoolDescriptor descriptor{};
  Index window = 1;
  const bool flat = pool.axes[0].inputs == 1 && pool.axes[0].outputs == 1 && pool.axes[0].kernel <= 1;
  for (int slot = flat ? 1 : 0, at = 0; slot < 3; ++slot, ++at) {
    WindowAxis axis = pool.axes[slot];
    if (axis.kernel == 0 && axis.inputs % axis.outputs == 0) axis.kernel = axis.stride = axis.inputs / axis.outputs;
    const Index room = axis.inputs + 2 * axis.padding - axis.kernel;
    if (axis.kernel == 0 || axis.dilation != 1 || room < 0 || room / axis.stride + 1 != axis.outputs) return {};
    window *= axis.kernel;
    input.push_back(axis.inputs);
    output.push_back(axis.outputs);
    descriptor.window.at(at) = static_cast<int>(axis.kernel);
    descriptor.padding.at(at) = static_cast<int>(axis.padding);
    descriptor.stride.at(at) = static_cast<int>(axis.stride);
  }
  if (window > largest_cudnn_window || larger(input.numel(), output.numel()) > limit) return {};
  const auto describe = pool.channels == 1 ? describe_tensor<contiguous> : describe_tensor<channels_last>;
  descriptor.mode = mode;
  descriptor.input = describe(type, input);
  descriptor.output = describe(type, output);
  return descriptor;
}

}  // namespace weft::detail::gpu
