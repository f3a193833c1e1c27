#include <torch/torch.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

// The peer's side of overhead.py, which runs it as `PROGRAM THREADS VARIANT REPEATS`. It prints the median time of a
// step in microseconds, and then the values to check.
namespace {

struct Trial {
  std::string variant;
  int repeats;
};

torch::Tensor wave(torch::IntArrayRef shape, double step) {
  torch::Tensor values = torch::empty(shape);
  for (int k = 0; k < values.numel(); ++k) values.data_ptr<float>()[k] = static_cast<float>(0.3 * std::cos(step * k));
  return values;
}

void fill(const std::vector<torch::Tensor>& parameters) {
  const torch::NoGradGuard writing;
  double step = 1;
  for (const auto& parameter : parameters) parameter.copy_(wave(parameter.sizes(), step += 0.3));
}

void measure(const Trial& trial, const std::string& name, int calls, const auto& step) {
  if (trial.variant != name) return;
  torch::Tensor values;
  for (int call = 0; call < 10; ++call) values = step().detach().flatten().clone();
  constexpr int warm_up = 3;  // as in harness.hpp
  std::vector<double> times;
  for (int k = -warm_up; k < trial.repeats; ++k) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) step();
    const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
    if (k >= 0) times.push_back(taken.count() / calls);
  }
  std::sort(times.begin(), times.end());
  std::printf("%g\n", (times.at((trial.repeats - 1) / 2) + times.at(trial.repeats / 2)) / 2);
  for (int k = 0; k < values.numel(); ++k) std::printf("%.9g\n", values.data_ptr<float>()[k]);
}

void one_element(const Trial& trial) {
  const auto x = wave({1}, 1).requires_grad_(), y = wave({1}, 2);
  measure(trial, "one_element", 1000, [&] {
    x.mutable_grad().reset();
    (x * y).backward();
    return x.grad();
  });
}

void mlp(const Trial& trial) {
  torch::nn::Linear first(16, 32), second(32, 32), third(32, 4);
  const std::vector<torch::Tensor> parameters{first->weight, first->bias,   second->weight,
                                              second->bias,  third->weight, third->bias};
  fill(parameters);
  torch::optim::SGD optimizer(parameters, 0.01);
  const auto x = wave({32, 16}, 0.7), target = wave({32, 4}, 0.9);
  measure(trial, "mlp", 100, [&] {
    optimizer.zero_grad();
    auto loss = torch::mse_loss(third(torch::relu(second(torch::relu(first(x))))), target);
    loss.backward();
    optimizer.step();
    return loss;
  });
}

void lstm(const Trial& trial) {
  torch::nn::LSTM net(16, 32);
  fill(net->parameters());
  const auto x = wave({100, 8, 16}, 0.7).requires_grad_();
  measure(trial, "lstm", 3, [&] {
    x.mutable_grad().reset();
    std::get<0>(net(x)).sum().backward();
    return x.grad();
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return std::fputs("Run this through tools/compare.\n", stderr), 1;
  torch::set_num_threads(std::stoi(argv[1]));
  const Trial trial{argv[2], std::stoi(argv[3])};
  one_element(trial);
  mlp(trial);
  lstm(trial);
}
