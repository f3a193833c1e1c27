#include <sstream>

#include "../training.hpp"
#include "unet/model.hpp"

using namespace weft;

namespace {

constexpr Index width = 256;

void train(benchmarks::Trial& trial, const auto& model, const auto& loss) {
  optim::AdamW optimizer(model);
  const auto step = benchmarks::stepper(optimizer, loss);
  trial.warm_up = 1;
  trial.time(step);
  optimizer.zero_grad();
  reset_peak_memory();
  const std::size_t before = memory_stats().live_bytes;
  step();
  trial.note("step megabytes", static_cast<double>(memory_stats().peak_bytes - before) / 1e6);
}

/// The variant is "MODEL BATCH LENGTH", and may end in "alone" for one thread.
void training_step(benchmarks::Trial& trial) {
  std::string name;
  Index batch = 0, length = 0;
  std::istringstream(trial.variant) >> name >> batch >> length;
  if (trial.variant.ends_with("alone")) set_num_threads(1);
  if (name == "unet") {
    const examples::unet::UNet<float> model;
    const auto images = randn<float, channels_last>({batch, 1, length, length});
    const auto levels = randint(1000, {batch}), labels = randint(10, {batch});
    return train(trial, model, [&] { return mse_loss(model(images, levels, labels), images); });
  }
  const auto tokens = randn({length, batch, width});
  if (name == "lstm") {
    const nn::LSTM<float> model(width, width);
    return train(trial, model, [&] { return mse_loss(model(tokens).output, tokens); });
  }
  const nn::TransformerEncoderLayer<float> model(width, 4, {.dim_feedforward = 4 * width});
  train(trial, model, [&] { return mse_loss(model(tokens), tokens); });
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, training_step); }
