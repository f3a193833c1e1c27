#include "../training.hpp"
#include "unet/model.hpp"

using namespace weft;

namespace {

void train(benchmarks::Trial& trial, const auto& model, int rank) {
  const StateDict batch = sub_dict(trial.inputs, "batch" + std::to_string(rank));
  const auto images = to_layout<channels_last>(batch.at("images").as<float>());
  const auto noise = to_layout<channels_last>(batch.at("noise").as<float>());
  const auto levels = batch.at("levels").as<i64>(), labels = batch.at("labels").as<i64>();
  optim::AdamW optimizer(model);

  const auto error = [&] { return mse_loss(model(images, levels, labels), noise); };
  const auto compiled = compile(error);
  const auto loss = [&] { return trial.variant == "compiled" ? compiled() : error(); };
  const auto step = benchmarks::stepper(optimizer, loss);
  benchmarks::take_first_steps(trial, model, step);
  trial.time(step);
  if (rank != 0) trial.results.clear();
}

void training_step(benchmarks::Trial& trial) {
  examples::unet::UNet<float> model;
  load_state_dict(model, sub_dict(trial.inputs, "model"));
  if (trial.variant == "alone") return train(trial, model, 0);
  const dist::Group world = dist::init();
  train(trial, dist::DDP(std::move(model), world), world.rank());
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, training_step); }
