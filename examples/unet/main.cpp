// Trains a class-conditioned diffusion U-Net, and draws samples from it. See `tools/run --help`.

#include <cstdio>
#include <exception>
#include <weft/weft.hpp>

#include "common/files.hpp"
#include "common/interrupt.hpp"
#include "common/progress.hpp"
#include "unet/pictures.hpp"
#include "unet/start.hpp"

namespace examples::unet {
namespace {

void train_until_stopped(Training& training, const std::filesystem::path& checkpoint) {
  constexpr Index steps_between_checkpoints = 250;
  ProgressBar progress(training.steps_done(), training.settings.steps);
  while (training.steps_done() < training.settings.steps && stop_signal == 0) {
    training.step();
    progress.advance(training.losses.back());
    if (training.steps_done() % steps_between_checkpoints == 0) Checkpoint::save(checkpoint, training);
  }
}

int run(const Options& options) {
  if (options.threads) set_num_threads(*options.threads);
  const Device device = options.gpu ? Device::cuda(*options.gpu) : Device::cpu();
  synchronize(device);  // a GPU that is missing says so before any file is touched
  const OnDevice everything(device);
  const Data data = load_data(options.data, default_data);
  prepare_output_folder(options.out);
  const auto checkpoint = options.out / "checkpoint.safetensors";
  Training training = (options.resume ? resume_run : start_run)(options, data.train, checkpoint);

  {
    const StopRequests stop_requests;
    say("Training ", count_parameters(training.model), " parameters on ", data.train.labels.sizes[0], " ",
        data.description, ".");
    train_until_stopped(training, checkpoint);
    Checkpoint::save(checkpoint, training);
    save_safetensors(options.out / "model.safetensors", training.average);
    loss_plot(training.losses).save_png(options.out / "loss.png");
  }
  if (stop_signal != 0) {
    say("Stopped at step ", training.steps_done(), " and saved in ", options.out, ". Add --resume to go on.");
    return 128 + stop_signal;
  }

  say("Saved in ", options.out, ". Testing and sampling.");
  std::printf("test error %.4f\n", training.test_error(data.test));
  const auto grid = training.sample_grid(data.train.images.sizes[1], data.train.images.sizes[2]);
  grey_picture(grid.to_vector(), static_cast<int>(grid.size(1))).save_png(options.out / "samples.png");
  say("Wrote samples.png, loss.png and model.safetensors in ", options.out, ".");
  return 0;
}

}  // namespace
}  // namespace examples::unet

int main(int argc, char** argv) try {
  const auto options = examples::unet::parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&options)) return *status;
  return examples::unet::run(std::get<examples::unet::Options>(options));
} catch (const std::exception& error) {
  std::fprintf(stderr, "unet: %s\n", error.what());
  return 1;
}
