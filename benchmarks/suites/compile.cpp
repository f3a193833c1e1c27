#include "../harness.hpp"
#include "unet/model.hpp"

using namespace weft;

namespace {

double milliseconds(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

void training_step(benchmarks::Trial& trial, bool compiled) {
  const examples::unet::UNet<float> model;
  load_state_dict(model, sub_dict(trial.inputs, "model"));
  const auto images = to_layout<channels_last>(trial.inputs.at("images").as<float>());
  const auto noise = to_layout<channels_last>(trial.inputs.at("noise").as<float>());
  const auto levels = trial.inputs.at("levels").as<i64>(), labels = trial.inputs.at("labels").as<i64>();
  trial.inputs.clear();
  optim::AdamW optimizer(model);

  const auto plain = [&] { return mse_loss(model(images, levels, labels), noise); };
  const auto fast = compile(plain);
  const auto step = [&] {
    optimizer.zero_grad();
    const auto loss = compiled ? fast() : plain();
    loss.backward();
    optimizer.step();
    return loss.detach();
  };
  const double first = milliseconds([&] { trial.results["first loss"] = step(); });
  std::size_t kept_bytes = 0;
  for (const auto& [name, parameter] : named_parameters(model)) {
    trial.results[name] = parameter.grad();
    kept_bytes += static_cast<std::size_t>(parameter.numel()) * sizeof(float);
  }
  reset_peak_memory();
  trial.results["second loss"] = step();
  trial.results["peak megabytes"] = full<double>({}, static_cast<double>(memory_stats().peak_bytes - kept_bytes) / 1e6);
  trial.time(step);
  trial.results["first milliseconds"] = full<double>({}, first);
}

void pointwise_chain(benchmarks::Trial& trial, bool compiled) {
  const auto x = trial.inputs.at("x").as<float>(), y = trial.inputs.at("y").as<float>();
  const auto plain = [&] { return abs(relu((x * y + 1) * x - y) * 0.5 + x) * y - 2; };
  const auto fast = compile(plain);
  const auto run = [&] { return compiled ? fast() : plain(); };
  trial.time(run);
  if (trial.repeats == 1) trial.results["result"] = run();
}

/// The variants are "unet" and "pointwise", and each with " compiled" after it.
void suite(benchmarks::Trial& trial) {
  (trial.variant.starts_with("unet") ? training_step : pointwise_chain)(trial, trial.variant.ends_with("compiled"));
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, suite); }
