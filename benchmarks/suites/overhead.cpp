#include <cmath>

#include "../harness.hpp"

// Line for line as overhead_libtorch.cpp.
using namespace weft;

namespace {

Tensor<float> wave(const Shape& shape, double step) {
  Tensor<float> values = empty(shape);
  for (Index k = 0; k < values.numel(); ++k) values.data()[k] = static_cast<float>(0.3 * std::cos(step * k));
  return values;
}

void fill(const auto& module) {
  const NoGrad writing;
  double step = 1;
  for (const auto& parameter : parameters(module)) parameter.copy_(wave(parameter.shape(), step += 0.3));
}

/// Keeps what `step` gives the tenth time, and then times `calls` calls of it.
void measure(benchmarks::Trial& trial, const std::string& name, int calls, const auto& step) {
  if (trial.variant != name) return;
  for (int call = 0; call < 10; ++call) trial.results["values"] = clone(flatten(step().detach()));
  trial.time([&] {
    for (int call = 0; call < calls; ++call) step();
  });
  trial.results["microseconds"] = trial.results.at("milliseconds").as<double>() * (1e3 / calls);
}

void one_element(benchmarks::Trial& trial) {
  const auto x = wave({1}, 1).requires_grad_(), y = wave({1}, 2);
  measure(trial, "one_element", 1000, [&] {
    x.zero_grad();
    (x * y).backward();
    return x.grad();
  });
}

template <class P>
struct Mlp {
  nn::Linear<P> first{16, 32}, second{32, 32}, third{32, 4};
  WEFT_FIELDS(Mlp, first, second, third);
};

void mlp(benchmarks::Trial& trial) {
  const Mlp<float> net;
  fill(net);
  optim::SGD optimizer(net, {.lr = 0.01});
  const auto x = wave({32, 16}, 0.7), target = wave({32, 4}, 0.9);
  measure(trial, "mlp", 100, [&] {
    optimizer.zero_grad();
    auto loss = mse_loss(net.third(relu(net.second(relu(net.first(x))))), target);
    loss.backward();
    optimizer.step();
    return loss;
  });
}

void lstm(benchmarks::Trial& trial) {
  const nn::LSTM<float> net(16, 32);
  fill(net);
  const auto x = wave({100, 8, 16}, 0.7).requires_grad_();
  measure(trial, "lstm", 3, [&] {
    x.zero_grad();
    sum(net(x).output).backward();
    return x.grad();
  });
}

void all_of_them(benchmarks::Trial& trial) {
  one_element(trial);
  mlp(trial);
  lstm(trial);
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, all_of_them); }
