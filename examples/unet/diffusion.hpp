#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>
#include <weft/weft.hpp>

// Adding noise and taking it away. A `model` is anything that predicts the noise from (images, levels, labels).
namespace examples::unet {

using namespace weft;

inline constexpr Index noise_levels = 1000;

/// The share of an image's variance that is left at each noise level, by the cosine schedule.
inline Tensor<float> cosine_signal() {
  const auto curve = [](Index level) {
    return std::pow(std::cos((static_cast<double>(level) / noise_levels + 0.008) / 1.008 * std::numbers::pi / 2), 2);
  };
  std::vector<float> shares(noise_levels);
  double left = 1;
  for (Index level = 0; level < noise_levels; ++level) {
    left *= std::max(curve(level + 1) / curve(level), 0.001);
    shares[level] = static_cast<float>(left);
  }
  return tensor(shares, {noise_levels});
}

/// A batch of noisy images, and the noise that a model should find in them.
struct Exercise {
  Tensor<float> noisy;
  Tensor<i64> levels, labels;
  Tensor<float> noise;

  Exercise rows(Index first, Index last) const {
    const auto part = [&](const auto& x) { return to_layout<contiguous>(narrow(x, 0, first, last - first)); };
    return {part(noisy), part(levels), part(labels), part(noise)};
  }
};

class Diffusion {
 public:
  /// Each image gets noise at a random level.
  Exercise add_noise(const Tensor<float>& images, const Tensor<i64>& labels) const {
    const auto levels = randint(noise_levels, {images.size(0)});
    const auto noise = randn_like(images);
    const auto signal = reshape(index_select(signal_, 0, levels), {-1, 1, 1, 1});
    return {sqrt(signal) * images + sqrt(1 - signal) * noise, levels, labels, noise};
  }

  /// How badly `model` predicts that noise.
  Tensor<float> noise_error(const auto& model, const Tensor<float>& images, const Tensor<i64>& labels) const {
    const Exercise batch = add_noise(images, labels);
    return mse_loss(model(batch.noisy, batch.levels, labels), batch.noise);
  }

  /// One hop of DDIM with eta = 1, from noise level `now` down to `then`. It clips the predicted image.
  Tensor<float> denoise(const auto& model, const Tensor<float>& x, const Tensor<i64>& labels, Index now,
                        Index then) const {
    const double a = shares_[now], b = shares_[then];
    const auto guess = model(x, full<i64>(labels.shape(), now), labels);
    const auto image = clamp((x - std::sqrt(1 - a) * guess) / std::sqrt(a), -1, 1);
    const auto noise = (x - std::sqrt(a) * image) / std::sqrt(1 - a);
    const double fresh = (1 - a / b) * (1 - b) / (1 - a), kept = std::max(1 - b - fresh, 0.0);
    return std::sqrt(b) * image + std::sqrt(kept) * noise + std::sqrt(fresh) * randn_like(x);
  }

  /// A new image for each of `labels`, from pure noise.
  Tensor<float> sample(const auto& model, const Tensor<i64>& labels, Index height, Index width,
                       Index channels = 1) const {
    constexpr Index hops = 49;
    const auto level = [](Index hops_left) { return (noise_levels - 1) * hops_left / hops; };
    const NoGrad inference;
    auto x = randn({labels.size(0), channels, height, width});
    for (Index left = hops; left > 0; --left) x = denoise(model, x, labels, level(left), level(left - 1));
    return clamp(x, -1, 1);
  }

 private:
  Tensor<float> signal_ = cosine_signal();
  /// The same, for the host to read.
  std::vector<float> shares_ = signal_.to_vector();
};

}  // namespace examples::unet
