#pragma once

#include <chrono>

#include "harness.hpp"

namespace benchmarks {

/// A function that takes one step down `loss_of()`, and gives the loss. It refers to both arguments.
auto stepper(auto& optimizer, const auto& loss_of) {
  return [&] {
    optimizer.zero_grad();
    const auto loss = loss_of();
    loss.backward();
    optimizer.step();
    return loss.detach();
  };
}

/// Keeps what the peer is compared with: the losses of two steps, and the gradients of the first. Gives the
/// milliseconds that the first took.
double take_first_steps(Trial& trial, const auto& model, const auto& step) {
  const auto start = std::chrono::steady_clock::now();
  trial.results["first loss"] = step();
  const std::chrono::duration<double, std::milli> first = std::chrono::steady_clock::now() - start;
  for (const auto& [name, parameter] : weft::named_parameters(model)) trial.results[name] = parameter.grad();
  trial.results["second loss"] = step();
  return first.count();
}

}  // namespace benchmarks
