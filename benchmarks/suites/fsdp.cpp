#include <vector>

#include "../harness.hpp"

using namespace weft;

namespace {

constexpr Index depth = 24, width = 1024, batch = 8, steps = 3;

template <class P>
struct Stack {
  std::vector<nn::Linear<P>> layers;
  WEFT_FIELDS(Stack, layers);

  Tensor<float> operator()(Tensor<float> x) const {
    for (const auto& layer : layers) x = x + tanh(layer(x));
    return x;
  }
};

void train(benchmarks::Trial& trial, const auto& model, const dist::Group& world) {
  optim::AdamW optimizer(model, {.lr = 1e-5});
  manual_seed(1 + world.rank());
  const auto x = randn({batch, width});
  std::vector<float> losses;
  for (Index step = 0; step < steps; ++step) {
    optimizer.zero_grad();
    const auto loss = mse_loss(model(x), x);
    loss.backward();
    optimizer.step();
    losses.push_back(dist::all_reduce(loss.detach(), world).item());
  }
  const auto peak = full<i64>({}, static_cast<i64>(memory_stats().peak_bytes));
  world.all_reduce(peak, dist::Reduce::max);
  trial.results = {{"losses", tensor(losses, {steps})}, {"peak bytes", peak}};
}

void training_memory(benchmarks::Trial& trial) {
  const dist::Group world = dist::init();
  Stack<float> model;
  for (const OnDevice meta(Device::meta()); std::ssize(model.layers) < depth;) model.layers.emplace_back(width, width);
  manual_seed(0);
  if (trial.variant == "fsdp") {
    const dist::DeviceMesh mesh(world);
    return train(trial, dist::fully_shard(std::move(model), mesh, {.min_unit_elements = width * width}), world);
  }
  to_empty(model);
  reset_parameters(model);
  train(trial, dist::DDP(std::move(model), world), world);
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, training_memory); }
