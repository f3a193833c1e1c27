#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <tuple>
#include <vector>
#include <weft/weft.hpp>

#include "common/dataset.hpp"
#include "common/messages.hpp"
#include "unet/diffusion.hpp"
#include "unet/guidance.hpp"
#include "unet/learner.hpp"
#include "unet/run.hpp"

// The recipe: one training step, and how the result is judged.
namespace examples::unet {

using Loader = data::TensorLoader<Tensor<u8>, Tensor<u8>>;

/// Settings that only some runs have. A checkpoint holds those that are not at their defaults.
struct Variant {
  /// The unit of `drop_condition` and `guidance`.
  static constexpr i64 one = 1'000'000;

  i64 image_size = default_image_size, linear_attention = 0, cross_attention = 0, drop_condition = 0, guidance = one;
  WEFT_FIELDS(Variant, image_size, linear_attention, cross_attention, drop_condition, guidance);

  /// Whether the model has a label for "any class", after those of the classes.
  bool learns_unlabelled() const { return drop_condition > 0; }
};

/// What decides a run's result. All are integers, so that a checkpoint can hold them as they are.
struct Settings {
  i64 steps = 0, schedule_steps = 0, seed = 0, channels_last = 1, autocast = 0, data_fingerprint = 0;
  WEFT_FIELDS(Settings, steps, schedule_steps, seed, channels_last, autocast, data_fingerprint);
};

inline Architecture architecture_for(const Split& split, const Variant& variant) {
  return {split.channels(), split.classes + (variant.learns_unlabelled() ? 1 : 0), variant.linear_attention != 0,
          variant.cross_attention != 0};
}

inline Loader make_loader(const Split& split, const data::TensorLoaderOptions& options) {
  const auto& sizes = split.images.sizes;
  const auto images = tensor(split.images.bytes, {sizes[0], split.channels(), split.height(), split.width()});
  return Loader(std::tuple(images, tensor(split.labels.bytes, {sizes[0]})), options);
}

/// A run in progress. With the thread's generator, this is all its state, and it is the same for any number of ranks.
struct Training {
  static constexpr Index batch_size = 32, warmup_steps = 100;

  Settings settings;
  Variant variant;
  Index classes;
  const Team& team;
  Diffusion diffusion;
  std::unique_ptr<Learner> learner;
  Loader loader;
  /// One for each step so far.
  std::vector<float> losses;
  bool compiles;

  Training(const Settings& chosen, const Variant& extras, const Split& split, const Team& ranks, const Options& options)
      : settings(chosen),
        variant(extras),
        classes(split.classes),
        team(ranks),
        learner(ranks.make_learner(architecture_for(split, extras), options)),
        loader(make_loader(
            split, {.batch_size = batch_size, .shuffle = true, .seed = static_cast<std::uint64_t>(chosen.seed)})),
        compiles(options.compile.value_or(!options.gpu)) {}

  Index steps_done() const { return std::ssize(losses); }
  Mode mode() const { return {settings.channels_last != 0, settings.autocast != 0}; }

  /// `f()`, compiled if the run is.
  Tensor<float> call(const std::function<Tensor<float>()>& f) const {
    static const auto compiled = compile([](const std::function<Tensor<float>()>& given) { return given(); });
    return compiles ? compiled(f) : f();
  }

  auto denoiser(const Model& weights) const {
    return [this, &weights](const auto&... inputs) {
      return call([&] { return predict_noise(weights, mode(), inputs...); });
    };
  }

  static Tensor<float> as_images(const Tensor<u8>& pixels) { return cast<float>(pixels) / 127.5 - 1; }

  /// Every rank draws the whole batch, and takes its rows. The mean of the ranks' losses is that of the batch.
  Tensor<float> own_loss(const Exercise& whole) const {
    const Index count = whole.labels.size(0);
    const Index first = count * team.rank() / team.size(), last = count * (team.rank() + 1) / team.size();
    const Exercise own = whole.rows(first, std::max(last, first + 1));  // with none, a row that counts for nothing
    const double weight = static_cast<double>((last - first) * team.size()) / static_cast<double>(count);
    return call(
        [&] { return mse_loss(learner->predict(mode(), own.noisy, own.levels, own.labels), own.noise) * weight; });
  }

  void step() {
    const Index now = steps_done();
    const auto [pixels, labels] = loader.next();
    Exercise batch = diffusion.add_noise(as_images(pixels), cast<i64>(labels));
    if (variant.learns_unlabelled()) {
      batch.labels = drop_labels(batch.labels, static_cast<double>(variant.drop_condition) / Variant::one, classes);
    }
    const auto loss = own_loss(batch);
    learner->learn(loss, optim::warmup(now, warmup_steps) * optim::cosine_decay(now, settings.schedule_steps));
    losses.push_back(static_cast<float>(team.total(loss.item()) / team.size()));  // last, as it waits for a GPU
    if (!std::isfinite(losses.back())) fail("the loss is not finite at step ", now + 1, ".");
  }

  /// The loss on images that `weights` were not trained on.
  double test_error(const Model& weights, const Split& split) const {
    const NoGrad inference;
    double total = 0;
    for (const auto& [pixels, labels] : make_loader(split, {.batch_size = 100})) {
      const auto error = diffusion.noise_error(denoiser(weights), as_images(pixels), cast<i64>(labels));
      total += error.item() * static_cast<double>(labels.size(0));
    }
    return total / static_cast<double>(split.labels.sizes[0]);
  }

  /// One picture of new images like those of `split`, (6 height, 10 width, channels). The classes share out its
  /// columns, or its cells if they are too many.
  Tensor<float> sample_grid(const Model& weights, const Split& split) const {
    constexpr Index rows = 6, columns = 10, cells = rows * columns;
    const Index period = classes <= columns ? columns : cells;
    std::vector<i64> labels(cells);
    for (Index cell = 0; cell < cells; ++cell) labels[cell] = cell % period * classes / period;
    const auto model = guided(denoiser(weights), static_cast<double>(variant.guidance) / Variant::one, classes);
    const auto images =
        diffusion.sample(model, tensor(labels, {cells}), split.height(), split.width(), split.channels());
    return to_layout<contiguous>(rearrange<"(row column) c h w -> (row h) (column w) c">(images, axis<"row">(rows)));
  }
};

}  // namespace examples::unet
