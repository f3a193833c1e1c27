#pragma once

#include <algorithm>
#include <filesystem>

#include "common/messages.hpp"
#include "unet/checkpoint.hpp"
#include "unet/options.hpp"
#include "unet/training.hpp"

// From the command line to a run that is ready for its next step.
namespace examples::unet {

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

inline Training start_run(const Options& options, const Split& split, const Team& team,
                          const std::filesystem::path& checkpoint) {
  const Settings settings = overridden(
      {.steps = default_steps, .schedule_steps = default_steps, .data_fingerprint = fingerprint(split)}, options);
  if (team.leads() && std::filesystem::exists(checkpoint)) {  // a forgotten --resume must not cost the earlier run
    const auto kept = std::filesystem::path(checkpoint).replace_extension(".previous.safetensors");
    std::filesystem::rename(checkpoint, kept);
    say("Starting afresh, without --resume. The earlier checkpoint is now ", kept, ".");
  }
  manual_seed(settings.seed);
  return {settings, split, team, options};
}

inline Training resume_run(const Options& options, const Split& split, const Team& team,
                           const std::filesystem::path& path) {
  const Checkpoint checkpoint(path);
  const Settings stored = checkpoint.settings(), settings = overridden(stored, options);
  if (settings.seed != stored.seed)
    fail("--seed is ", *options.seed, ", but ", path, " began with ", static_cast<std::uint64_t>(stored.seed), ".");
  if (stored.data_fingerprint != fingerprint(split)) fail(path, " was trained on other images. Give the same --data.");

  Training training(settings, split, team, options);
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
