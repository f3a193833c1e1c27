#pragma once

#include <cstdint>
#include <string_view>

#include "weft/core/checks.hpp"
#include "weft/core/per_axis.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/reshape.hpp"

// Copies that move patches of an image into its channels, or back.
namespace weft {

struct UnfoldOptions {
  PerAxis<2> dilation = 1, padding = 0, stride = 1;
};

namespace detail {

/// Throws unless `value` is small enough that its product with another such cannot overflow.
inline void check_patch_option(std::string_view op, std::string_view name, Index value, Index least) {
  check_between(op, name, value, least, INT32_MAX);
}

/// Reshape to `split`, permute by `order`, and reshape to `result`.
struct Shuffle {
  Shape split, order, result;
};

[[gnu::noinline]] inline Shuffle pixel_shuffling(std::string_view op, const Shape& x, Index factor, bool grows) {
  check_patch_option(op, "factor", factor, 1);
  if (x.rank() < 3) fail(op, {"'x' has shape ", x, ", expected at least 3 axes."});
  const Index items = x.product(0, x.rank() - 3), channels = x[-3], height = x[-2], width = x[-1],
              area = factor * factor;
  if (grows) {
    if (channels % area != 0) fail(op, {"'x' has shape ", x, ", expected channels that ", area, " divides."});
    const Shape split{items, channels / area, factor, factor, height, width};
    check_sizes(op, split);
    return {split, {0, 1, 4, 2, 5, 3}, x.with(-3, channels / area).with(-2, height * factor).with(-1, width * factor)};
  }
  if (height % factor != 0 || width % factor != 0) {
    fail(op, {"'x' has shape ", x, ", expected a height and a width that ", factor, " divides."});
  }
  const Shape split{items, channels, height / factor, factor, width / factor, factor};
  check_sizes(op, split);
  return {split, {0, 1, 3, 5, 2, 4}, x.with(-3, channels * area).with(-2, height / factor).with(-1, width / factor)};
}

template <class T, class L>
Tensor<T, DenseOf<L>> shuffled(const Tensor<T, L>& x, const Shuffle& shuffle) {
  // Without the clone, a factor of 1 would give a view.
  const auto moved = clone(Tensor<T, WrapperOr<strided, L>>(permute(reshape(x, shuffle.split), shuffle.order)));
  return Tensor<T, DenseOf<L>>(to_dense(reshape(moved, shuffle.result), kind(x)));
}

/// How many patches fit along the height and the width.
[[gnu::noinline]] inline Shape patch_counts(const Shape& x, PerAxis<2> kernel, const UnfoldOptions& options) {
  constexpr std::string_view op = "unfold";
  if (x.rank() != 3 && x.rank() != 4) fail(op, {"'x' has shape ", x, ", expected 4 axes, or 3 without the batch."});
  Shape counts;
  for (int axis = 0; axis < 2; ++axis) {
    check_patch_option(op, "kernel_size", kernel[axis], 1);
    check_patch_option(op, "dilation", options.dilation[axis], 1);
    check_patch_option(op, "padding", options.padding[axis], 0);
    check_patch_option(op, "stride", options.stride[axis], 1);
    const Index reach = options.dilation[axis] * (kernel[axis] - 1) + 1,
                padded = x[axis - 2] + 2 * options.padding[axis];
    if (padded < reach) {
      fail(op, {"spatial axis ", axis, " of 'x' has size ", padded, " with its padding, expected at least the ", reach,
                " that the kernel spans."});
    }
    counts.push_back((padded - reach) / options.stride[axis] + 1);
  }
  check_sizes(op, {x[-3], kernel[0], kernel[1], counts[0], counts[1]});
  return counts;
}

/// For each tap of the kernel and each patch, its place in the last two axes of `padded`, flattened, on `device`.
template <class I = i64>
Tensor<I> patch_positions(Device device, const Shape& padded, PerAxis<2> kernel, const Shape& counts,
                          const UnfoldOptions& options) {
  // A step beyond the image is never taken, and might overflow.
  const auto rows = [&](Index count) { return smaller(count, padded[-2]) * padded[-1]; };
  const TableAxes axes{{kernel[0], kernel[1], counts[0], counts[1]},
                       {rows(options.dilation[0]), options.dilation[1], rows(options.stride[0]), options.stride[1]}};
  const OnDevice beside(device);
  if (!device.is_cuda()) return tabulate<I>(axes.sizes.numel(), [&](Index k) { return axes.offset(k); });
  Tensor<I> positions = empty<I>({axes.sizes.numel()});
  gpu::table<gpu::Indexing>().list_offsets(axes, gpu_view(positions));
  return positions;
}

}  // namespace detail

/// (..., C r r, H, W) -> (..., C, H r, W r), for a `factor` of r. Channels-last stays so.
auto pixel_shuffle(const TensorLike auto& x, Index factor) {
  return detail::shuffled(x, detail::pixel_shuffling("pixel_shuffle", x.shape(), factor, true));
}
/// The inverse of pixel_shuffle.
auto pixel_unshuffle(const TensorLike auto& x, Index factor) {
  return detail::shuffled(x, detail::pixel_shuffling("pixel_unshuffle", x.shape(), factor, false));
}

/// (N, C, H, W) -> (N, C kH kW, patches), in which N may be left out: a column for each patch that a convolution sees.
auto unfold(const TensorLike auto& x, PerAxis<2> kernel_size, const UnfoldOptions& options = {}) {
  const Shape counts = detail::patch_counts(x.shape(), kernel_size, options);
  const auto padded = pad(x, {options.padding[1], options.padding[1], options.padding[0], options.padding[0]});
  const Index taps = kernel_size[0] * kernel_size[1], patches = counts.numel();
  const auto positions = detail::patch_positions(x.device(), padded.shape(), kernel_size, counts, options);
  const Shape shape = x.shape().slice(0, x.rank() - 1).with(-2, x.size(-3) * taps).with(-1, patches);
  return reshape(index_select(flatten(padded, -2), -1, positions), shape);
}

}  // namespace weft
