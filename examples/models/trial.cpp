#include "models/trial.hpp"

#include <algorithm>
#include <chrono>
#include <limits>

namespace examples::models {
namespace {

/// Only the second step has DDP's final buckets, FSDP's prefetching, a cached plan, and momentum.
constexpr int checked_steps = 2, timed_steps = 3;

template <class T>
std::vector<double> widened(const AnyTensor& tensor) {
  const auto elements = tensor.as<T, strided>().to_vector();
  return {elements.begin(), elements.end()};
}

/// Seeds the dropout and the shuffles too, so that every setup draws the same.
StateDict batch_for(const Subject& subject, const Setup& setup, int step, int rank) {
  manual_seed(1000 * (step + 1) + rank);
  StateDict batch = subject.draw_batch(setup.size);
  for (auto& [name, tensor] : batch) {
    if (setup.precision == Precision::f64 && tensor.dtype() == DType::f32) tensor = cast<double>(tensor.as<float>());
  }
  return batch;
}

void run_rank(const Subject& subject, const Setup& setup, const dist::Group& world, Trial& trial) {
  const int rank = world.rank();
  // DDP and FSDP have to hand out rank 0's weights.
  manual_seed(setup.precision == Precision::f64 ? 0 : rank);
  const std::unique_ptr<Trainee> trainee = subject.make_trainee(setup, world);
  const auto compiled = compile([&](const StateDict& batch) { return trainee->forward(batch); });
  const auto take_step = [&](const StateDict& batch) {
    StateDict outputs = [&] {
      const Autocast<bf16> mixed(setup.precision == Precision::bf16);
      return setup.compiled ? compiled(batch) : trainee->forward(batch);
    }();
    trainee->learn(outputs.at("loss"));
    return outputs;
  };

  if (setup.precision == Precision::f64 && rank == 0) trial.first_state = trainee->state();
  for (int step = 0; step < checked_steps; ++step) {
    trial.outputs[rank] = values_of(take_step(batch_for(subject, setup, step, rank)));
  }
  trial.gradients[rank] = trainee->gradients();
  if (Values state = trainee->state(); rank == 0) {
    trial.state = std::move(state);
    trial.buckets = trainee->buckets();
    for (const GraphBreak& found : compiled.report().breaks) trial.breaks.push_back({found.reason, found.where});
  }
  if (setup.precision == Precision::f64) return;

  world.barrier();
  if (rank == 0) reset_peak_memory();
  std::chrono::duration<double, std::milli> fastest(std::numeric_limits<double>::infinity());
  for (int step = checked_steps; step < checked_steps + timed_steps; ++step) {
    const StateDict batch = batch_for(subject, setup, step, rank);
    world.barrier();
    const auto began = std::chrono::steady_clock::now();
    take_step(batch);
    world.barrier();
    fastest = std::min<decltype(fastest)>(fastest, std::chrono::steady_clock::now() - began);
  }
  if (rank == 0) trial.step_milliseconds = fastest.count();
}

}  // namespace

Values values_of(const StateDict& tensors) {
  Values all;
  for (const auto& [name, tensor] : tensors) {
    all[name] = tensor.dtype() == DType::f32   ? widened<float>(tensor)
                : tensor.dtype() == DType::f64 ? widened<double>(tensor)
                                               : widened<i64>(tensor);
  }
  return all;
}

Trial run_trial(const Subject& subject, const Setup& setup) {
  Trial trial;
  trial.outputs.resize(setup.ranks);
  trial.gradients.resize(setup.ranks);
  const std::size_t others = memory_stats().live_bytes;
  dist::spawn(setup.ranks, [&](dist::Group& world) { run_rank(subject, setup, world, trial); });
  trial.peak_megabytes = static_cast<double>(memory_stats().peak_bytes - others) / 1e6 / setup.ranks;
  return trial;
}

}  // namespace examples::models
