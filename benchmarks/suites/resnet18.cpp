#include "../training.hpp"
#include "moco/resnet.hpp"

using namespace weft;

namespace {

void training_step(benchmarks::Trial& trial) {
  const examples::moco::ResNet<float> model;
  load_state_dict(model, sub_dict(trial.inputs, "model"));
  const auto images = to_layout<channels_last>(trial.inputs.at("images").as<float>());
  const auto labels = trial.inputs.at("labels").as<i64>();
  optim::SGD optimizer(model, {.lr = 1e-3, .momentum = 0.9, .weight_decay = 1e-4});
  const Autocast<bf16> mixed(trial.variant == "bf16");
  const auto forward = compile([&] { return cross_entropy(model(images), labels); });

  const auto step = benchmarks::stepper(optimizer, forward);
  benchmarks::take_first_steps(trial, model, step);
  trial.warm_up = 0;  // those two steps were that
  trial.time(step);
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, training_step); }
