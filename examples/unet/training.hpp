#pragma once

#include <cmath>
#include <tuple>
#include <vector>
#include <weft/weft.hpp>

#include "common/messages.hpp"
#include "unet/data.hpp"
#include "unet/diffusion.hpp"
#include "unet/model.hpp"

// The recipe: one training step, and how the result is judged.
namespace examples::unet {

using Model = UNet<float>;
using Loader = data::TensorLoader<Tensor<u8>, Tensor<u8>>;

/// What decides a run's result. All are integers, so that a checkpoint can hold them as they are.
struct Settings {
  i64 steps = 0, schedule_steps = 0, seed = 0, channels_last = 1, autocast = 0, data_fingerprint = 0;
  WEFT_FIELDS(Settings, steps, schedule_steps, seed, channels_last, autocast, data_fingerprint);
};

inline Loader make_loader(const Split& split, const data::TensorLoaderOptions& options) {
  const auto& sizes = split.images.sizes;
  const auto images = tensor(split.images.bytes, {sizes[0], 1, sizes[1], sizes[2]});
  return Loader(std::tuple(images, tensor(split.labels.bytes, {sizes[0]})), options);
}

/// Runs a model in the layout that was chosen at run time. The layout is part of a tensor's type, so each is compiled.
struct Denoiser {
  const Model& model;
  bool use_channels_last, use_bf16 = false;

  Tensor<float> operator()(const Tensor<float>& x, const Tensor<i64>& levels, const Tensor<i64>& labels) const {
    const Autocast<bf16> mixed(use_bf16);  // backward follows it too
    if (use_channels_last) return to_layout<contiguous>(model(to_layout<channels_last>(x), levels, labels));
    return model(x, levels, labels);
  }
};

/// A run in progress. With the thread's generator, this is all its state.
struct Training {
  static constexpr Index batch_size = 32, warmup_steps = 100;
  static constexpr double peak_rate = 2e-3, largest_gradient = 1, average_decay = 0.99;

  Settings settings;
  Diffusion diffusion;
  Model model;
  Model average = clone(model);
  optim::AdamW optimizer{model, {.lr = peak_rate}};
  Loader loader;
  /// One for each step so far.
  std::vector<float> losses;

  Training(const Settings& chosen, const Split& split)
      : settings(chosen),
        loader(make_loader(
            split, {.batch_size = batch_size, .shuffle = true, .seed = static_cast<std::uint64_t>(chosen.seed)})) {}

  Index steps_done() const { return std::ssize(losses); }
  Denoiser denoiser(const Model& weights) const {
    return {weights, settings.channels_last != 0, settings.autocast != 0};
  }

  Tensor<float> batch_error(const Model& weights, const Loader::Batch& batch) const {
    const auto& [pixels, labels] = batch;
    return diffusion.noise_error(denoiser(weights), cast<float>(pixels) / 127.5 - 1, cast<i64>(labels));
  }

  void step() {
    const Index now = steps_done();
    optimizer.set_lr_factor(optim::warmup(now, warmup_steps) * optim::cosine_decay(now, settings.schedule_steps));
    optimizer.zero_grad();
    const auto loss = batch_error(model, loader.next());
    loss.backward();
    clip_grad_norm_async_(model, largest_gradient);
    optimizer.step();
    optim::update_average(average, model, average_decay);
    losses.push_back(loss.item());  // last, as it waits for a GPU
    if (!std::isfinite(losses.back())) fail("the loss is not finite at step ", now + 1, ".");
  }

  /// The averaged weights' loss on images that they were not trained on.
  double test_error(const Split& split) const {
    const NoGrad inference;
    double total = 0;
    for (const auto& batch : make_loader(split, {.batch_size = 100})) {
      total += batch_error(average, batch).item() * static_cast<double>(std::get<0>(batch).size(0));
    }
    return total / static_cast<double>(split.labels.sizes[0]);
  }

  /// One picture of new images, (6 height, 10 width), with a column for each class.
  Tensor<float> sample_grid(Index height, Index width) const {
    constexpr Index rows = 6;
    const auto labels = flatten(expand(arange(class_count), {rows, class_count}));
    const auto images = diffusion.sample(denoiser(average), labels, height, width);
    return rearrange<"(row column) c h w -> (row h) (column w c)">(images, axis<"row">(rows));
  }
};

}  // namespace examples::unet
