#include "../harness.hpp"
#include "unet/model.hpp"

using namespace weft;

namespace {

void training_step(benchmarks::Trial& trial) {
  const examples::unet::UNet<float> model;
  to(model, trial.device);
  load_state_dict(model, sub_dict(trial.inputs, "model"));
  const auto images = to_layout<channels_last>(trial.inputs.at("images").as<float>());
  const auto noise = to_layout<channels_last>(trial.inputs.at("noise").as<float>());
  const auto levels = trial.inputs.at("levels").as<i64>(), labels = trial.inputs.at("labels").as<i64>();
  optim::AdamW optimizer(model);
  const Autocast<bf16> mixed(trial.variant == "bf16");
  if (trial.variant == "f32 without tf32") set_cuda_math({.tf32_convolution = false});

  const auto step = [&] {
    optimizer.zero_grad();
    const auto loss = mse_loss(model(images, levels, labels), noise);
    loss.backward();
    optimizer.step();
    return loss.detach();
  };
  trial.results["first loss"] = step();
  for (const auto& [name, parameter] : named_parameters(model)) trial.results[name] = parameter.grad();
  trial.results["second loss"] = step();
  trial.time(step);
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, training_step); }
