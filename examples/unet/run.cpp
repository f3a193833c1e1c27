#include "unet/run.hpp"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <optional>
#include <weft/weft.hpp>

#include "common/files.hpp"
#include "common/interrupt.hpp"
#include "common/progress.hpp"
#include "unet/pictures.hpp"
#include "unet/start.hpp"

namespace examples::unet {
namespace {

/// All ranks stop after the same step, whichever of them got the signal.
bool should_stop(const Team& team) {
  if (team.total(stop_signal) == 0) return false;
  if (stop_signal == 0) stop_signal = SIGTERM;
  return true;
}

void train_until_stopped(Training& training, const std::filesystem::path& checkpoint) {
  constexpr Index steps_between_checkpoints = 250;
  std::optional<ProgressBar> progress;
  if (training.team.leads()) progress.emplace(training.steps_done(), training.settings.steps);
  while (!should_stop(training.team) && training.steps_done() < training.settings.steps) {
    training.step();
    if (progress) progress->advance(training.losses.back());
    if (training.steps_done() % steps_between_checkpoints == 0) Checkpoint::save(checkpoint, training);
  }
}

/// These steps count like any others.
void profile_steps(Training& training, const std::filesystem::path& out) {
  constexpr Index profiled_steps = 20;
  const Index end = std::min(training.steps_done() + profiled_steps, training.settings.steps);
  Profiler profiler;
  while (!should_stop(training.team) && training.steps_done() < end) {
    const ProfileScope scope("step");
    training.step();
  }
  profiler.stop();
  if (!training.team.leads()) return;
  profiler.save_chrome_trace(out / "trace.json");
  say(profiler.table(), "Wrote trace.json in ", out, ", for Perfetto or chrome://tracing.");
}

/// Each rank takes the next GPU.
Device device_of(const Options& options, const Team& team) {
  if (!options.gpu) return Device::cpu();
  return Device::cuda(*options.gpu + team.rank() % std::max(cuda_device_count(), 1));
}

int train(const Options& options, const Team& team) {
  if (options.ranks.value_or(team.size()) != team.size()) {
    fail("--ranks is ", *options.ranks, ", but the program was started on ", team.size(), ". Start it with tools/run.");
  }
  if (options.fsdp && team.size() == 1) fail("--fsdp needs --ranks 2 or more.");
  if (!team.leads() && std::freopen("/dev/null", "w", stdout) == nullptr) fail("cannot open /dev/null.");
  if (options.threads) set_num_threads(*options.threads);
  const Device device = device_of(options, team);
  synchronize(device);  // a GPU that is missing says so before any file is touched
  const OnDevice everything(device);
  const auto checkpoint = options.out / "checkpoint.safetensors";
  const Data data = read_data(options, checkpoint);
  if (team.leads()) prepare_output_folder(options.out);
  Training training = (options.resume ? resume_run : start_run)(options, data.train, team, checkpoint);

  std::optional<StopRequests> stop_requests(std::in_place);
  say("Training ", count_parameters(training.learner->averaged()), " parameters on ", data.train.labels.sizes[0], " ",
      data.description, team.size() > 1 ? text(", with ", team.size(), " ranks.") : ".");
  if (options.profile) profile_steps(training, options.out);
  train_until_stopped(training, checkpoint);
  Checkpoint::save(checkpoint, training);
  const Model& average = training.learner->averaged();
  if (!team.leads()) return 0;
  save_safetensors(options.out / "model.safetensors", average);
  loss_plot(training.losses).save_png(options.out / "loss.png");
  stop_requests.reset();
  if (stop_signal != 0) {
    say("Stopped at step ", training.steps_done(), " and saved in ", options.out, ". Add --resume to go on.");
    return 128 + stop_signal;
  }

  say("Saved in ", options.out, ". Testing and sampling.");
  std::printf("test error %.4f\n", training.test_error(average, data.test));
  const auto grid = training.sample_grid(average, data.train);
  enlarged_picture(grid.to_vector(), static_cast<int>(grid.size(1)), static_cast<int>(grid.size(2)))
      .save_png(options.out / "samples.png");
  say("Wrote samples.png, loss.png and model.safetensors in ", options.out, ".");
  return 0;
}

}  // namespace

std::unique_ptr<Learner> Team::make_learner(const Architecture& architecture, const Options& /*options*/) const {
  return std::make_unique<Replica>(architecture);
}

int run(int argc, const char* const* argv, std::unique_ptr<Team> (*make_team)()) try {
  const auto options = parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&options)) return *status;
  return train(std::get<Options>(options), *make_team());
} catch (const std::exception& error) {
  std::fprintf(stderr, "unet: %s\n", error.what());
  return 1;
}

}  // namespace examples::unet
