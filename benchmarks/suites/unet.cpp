#include "../training.hpp"
#include "unet/model.hpp"

using namespace weft;

namespace {

/// The variant has "f32" or "bf16", and may have "compiled" and "without tf32".
void training_step(benchmarks::Trial& trial) {
  const examples::unet::UNet<float> model;
  to(model, trial.device);
  load_state_dict(model, sub_dict(trial.inputs, "model"));
  const auto images = to_layout<channels_last>(trial.inputs.at("images").as<float>());
  const auto noise = to_layout<channels_last>(trial.inputs.at("noise").as<float>());
  const auto levels = trial.inputs.at("levels").as<i64>(), labels = trial.inputs.at("labels").as<i64>();
  trial.inputs.clear();
  optim::AdamW optimizer(model);
  const Autocast<bf16> mixed(trial.variant.starts_with("bf16"));
  if (trial.variant.ends_with("without tf32")) set_cuda_math({.tf32_convolution = false});

  const auto plain = [&] { return mse_loss(model(images, levels, labels), noise); };
  const auto fast = compile(plain);
  const auto loss = [&] { return trial.variant.ends_with("compiled") ? fast() : plain(); };
  const auto step = benchmarks::stepper(optimizer, loss);
  const double first_milliseconds = benchmarks::take_first_steps(trial, model, step);
  trial.time(step);

  step();  // makes up for the cached block that the time's result took
  reset_peak_memory();
  const std::size_t allocations = memory_stats().system_allocations;
  step();
  const MemoryStats memory = memory_stats();
  const std::size_t kept_bytes = static_cast<std::size_t>(count_parameters(model)) * sizeof(float);  // first gradients
  trial.note("peak megabytes", static_cast<double>(memory.peak_bytes - kept_bytes) / 1e6);
  trial.note("system allocations", static_cast<double>(memory.system_allocations - allocations));
  trial.note("first milliseconds", first_milliseconds);
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, training_step); }
