#pragma once

#include "weft/ops/interpolate.hpp"
#include "weft/ops/patches.hpp"
#include "weft/ops/reshape.hpp"

namespace weft::nn {

/// Joins axes. By default the batch axis stays: (N, C, H, W) -> (N, C H W).
struct Flatten {
  Index start_dim = 1, end_dim = -1;
  auto operator()(const TensorLike auto& x) const { return flatten(x, start_dim, end_dim); }
};

/// `nn::Unflatten{1, {8, 7, 7}}` makes (N, 392) into (N, 8, 7, 7).
struct Unflatten {
  Index dim;
  Shape unflattened_size;
  auto operator()(const TensorLike auto& x) const { return unflatten(x, dim, unflattened_size); }
};

/// `nn::PixelShuffle{2}` makes (N, 4 C, H, W) into (N, C, 2 H, 2 W).
struct PixelShuffle {
  Index upscale_factor;
  auto operator()(const TensorLike auto& x) const { return pixel_shuffle(x, upscale_factor); }
};

struct PixelUnshuffle {
  Index downscale_factor;
  auto operator()(const TensorLike auto& x) const { return pixel_unshuffle(x, downscale_factor); }
};

/// `nn::Upsample{.scale_factor = 2}`, with the options of `interpolate`.
struct Upsample {
  Shape size = {};
  detail::ScaleFactors scale_factor = {};
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
  auto operator()(const TensorLike auto& x) const { return interpolate(x, {size, scale_factor, mode, align_corners}); }
};

}  // namespace weft::nn
