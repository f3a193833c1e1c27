#pragma once

#include <cmath>
#include <weft/weft.hpp>

// MoCo v2's augmentation, for a whole batch of grey images at once.
namespace examples::moco {

using namespace weft;

/// How many uniform random numbers decide one view.
inline constexpr Index dice_per_view = 8;

/// For each image, the (size, size) matrix that stretches a part of one axis over all of it. The part has a share
/// `extent` of the axis, and is mirrored if that is negative. `place` moves it from one end, 0, to the other, 1. Each
/// output averages the inputs within `radius`: 1 interpolates linearly, and more blurs.
inline Tensor<float> resampler(Index size, const Tensor<float>& extent, const Tensor<float>& place,
                               const Tensor<float>& radius) {
  const auto centres = arange<float>(size) + (1 - size) / 2.0;
  const auto sources = unsqueeze(centres, 1) * extent + (place - 0.5) * (1 - abs(extent)) * size;
  const auto weights = relu(1 - abs(sources - centres) / radius);
  return weights / sum(weights, {-1}, /*keepdim=*/true);
}

/// A view of each of `images`, which are (batch, 1, height, width) from 0 to 1: cropped and resized, perhaps mirrored
/// and blurred, with another brightness and contrast. `dice` is (batch, dice_per_view), from `rand`.
inline Tensor<float> augment(const Tensor<float>& images, const Tensor<float>& dice) {
  const auto between = [&](Index die, double low, double high) {
    return reshape(select(dice, 1, die), {-1, 1, 1, 1}) * (high - low) + low;
  };
  const auto area = between(0, 0.5, 1), aspect = exp(between(1, std::log(3 / 4.0), std::log(4 / 3.0)));
  const auto height = clamp_max(sqrt(area / aspect), 1), width = clamp_max(sqrt(area * aspect), 1);
  const auto mirror = floor(between(2, 0, 2)) * 2 - 1, radius = clamp_min(between(3, 0, 2), 1);
  const auto rows = resampler(images.size(2), height, between(4, 0, 1), radius);
  const auto columns = resampler(images.size(3), width * mirror, between(5, 0, 1), radius);

  const auto lit = matmul(matmul(rows, images), transpose(columns, 2, 3)) * between(6, 0.3, 1.7);
  const auto grey = mean(lit, {1, 2, 3}, /*keepdim=*/true);
  return clamp(grey + (lit - grey) * between(7, 0.3, 1.7), 0, 1);
}

}  // namespace examples::moco
