#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "common/messages.hpp"
#include "unet/checkpoint.hpp"
#include "unet/image_folder.hpp"
#include "unet/options.hpp"
#include "unet/training.hpp"

// From the command line to a run that is ready for its next step.
namespace examples::unet {

inline Data read_data(const Options& options, const std::filesystem::path& checkpoint) {
  if (!options.data || !std::filesystem::is_directory(*options.data) || has_idx_files(*options.data)) {
    if (options.image_size) fail("--image-size needs --data with a folder of PNG or JPEG files.");
    return load_data(options.data, default_data);
  }
  const i64 side = (options.resume ? Checkpoint(checkpoint).variant() : Variant()).image_size;
  if (options.resume && options.image_size.value_or(side) != side) {
    fail("--image-size is ", *options.image_size, ", but ", checkpoint, " began with ", side, ".");
  }
  return load_image_folder(*options.data, options.image_size.value_or(side));
}

/// `settings`, with what the command line gives in their place.
inline Settings overridden(Settings settings, const Options& options) {
  settings.steps = options.steps.value_or(options.schedule_steps.value_or(settings.steps));
  settings.schedule_steps = options.schedule_steps.value_or(std::max(settings.schedule_steps, settings.steps));
  if (options.seed) settings.seed = static_cast<i64>(*options.seed);
  if (options.channels_last) settings.channels_last = *options.channels_last ? 1 : 0;
  if (options.autocast) settings.autocast = *options.autocast ? 1 : 0;
  if (settings.steps > settings.schedule_steps) {
    fail("--steps is ", settings.steps, ", expected at most --schedule-steps, which is ", settings.schedule_steps, ".");
  }
  return settings;
}

inline Variant overridden(Variant variant, const Options& options) {
  const auto in_units = [](double value) { return std::llround(value * Variant::one); };
  if (options.image_size) variant.image_size = *options.image_size;
  if (options.linear_attention) variant.linear_attention = 1;
  if (options.cross_attention) variant.cross_attention = 1;
  if (options.guidance) variant.guidance = in_units(*options.guidance);
  if (options.drop_condition) {
    variant.drop_condition = in_units(*options.drop_condition);
  } else if (options.guidance && !options.resume) {
    variant.drop_condition = in_units(default_drop_condition);
  }
  if (variant.guidance != Variant::one && !variant.learns_unlabelled()) {
    fail("--guidance needs a model that is trained with --drop-condition above 0, from the start of its run.");
  }
  return variant;
}

/// The layers of a model cannot change once its run has begun.
inline void check_same_layers(const Variant& wanted, const Variant& stored, const std::filesystem::path& path) {
  if (wanted.linear_attention != stored.linear_attention) fail(path, " began without --linear-attention.");
  if (wanted.cross_attention != stored.cross_attention) fail(path, " began without --cross-attention.");
  if (wanted.learns_unlabelled() != stored.learns_unlabelled()) {
    fail(path, " began with --drop-condition ", stored.learns_unlabelled() ? "above 0" : "0", ", which must stay so.");
  }
}

inline Training start_run(const Options& options, const Split& split, const Team& team,
                          const std::filesystem::path& checkpoint) {
  const Variant variant = overridden(Variant(), options);
  const Settings settings = overridden(
      Settings{.steps = default_steps, .schedule_steps = default_steps, .data_fingerprint = fingerprint(split)},
      options);
  if (team.leads() && std::filesystem::exists(checkpoint)) {  // a forgotten --resume must not cost the earlier run
    const auto kept = std::filesystem::path(checkpoint).replace_extension(".previous.safetensors");
    std::filesystem::rename(checkpoint, kept);
    say("Starting afresh, without --resume. The earlier checkpoint is now ", kept, ".");
  }
  manual_seed(settings.seed);
  return {settings, variant, split, team, options};
}

inline Training resume_run(const Options& options, const Split& split, const Team& team,
                           const std::filesystem::path& path) {
  const Checkpoint checkpoint(path);
  const Settings stored = checkpoint.settings(), settings = overridden(stored, options);
  if (settings.seed != stored.seed)
    fail("--seed is ", *options.seed, ", but ", path, " began with ", static_cast<std::uint64_t>(stored.seed), ".");
  if (stored.data_fingerprint != fingerprint(split)) fail(path, " was trained on other images. Give the same --data.");
  const Variant variant = overridden(checkpoint.variant(), options);
  check_same_layers(variant, checkpoint.variant(), path);

  Training training(settings, variant, split, team, options);
  checkpoint.restore(training);
  const Index done = training.steps_done();
  if (done > settings.steps)
    fail("--steps is ", settings.steps, ", but ", path, " is at step ", done,
         ". --steps counts from the start of the run.");
  say("Resuming at step ", done, " of ", settings.steps,
      done == settings.steps ? ". To train further, give a larger --steps." : ".");
  if (settings.schedule_steps != stored.schedule_steps) {
    say("The schedule changes from ", stored.schedule_steps, " steps to ", settings.schedule_steps,
        ", so the result will differ from that of a run which had this length from its start.");
  }
  return training;
}

}  // namespace examples::unet
