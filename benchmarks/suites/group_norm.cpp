#include <tuple>

#include "../harness.hpp"

using namespace weft;

namespace {

template <class InputLayout, class GradLayout>
void backward_if_chosen(benchmarks::Trial& trial) {
  if (trial.variant != std::string(InputLayout::name) + "_input/" + std::string(GradLayout::name) + "_grad") return;
  const auto given = [&](const char* name) { return trial.inputs.at(name).as<float>(); };
  const auto input = to_layout<InputLayout>(given("input")).requires_grad_();
  const auto weight = given("weight").requires_grad_(), bias = given("bias").requires_grad_();
  const auto upstream = to_layout<GradLayout>(given("upstream"));
  const auto output = group_norm(input, trial.inputs.at("groups").as<i64>().item(), weight, bias);

  const auto backward = [&] { return grad(output, std::tie(input, weight, bias), upstream, {.retain_graph = true}); };
  std::tie(trial.results["input"], trial.results["weight"], trial.results["bias"]) = backward();
  trial.time(backward);
}

void backward(benchmarks::Trial& trial) {
  backward_if_chosen<contiguous, contiguous>(trial);
  backward_if_chosen<contiguous, channels_last>(trial);
  backward_if_chosen<channels_last, contiguous>(trial);
  backward_if_chosen<channels_last, channels_last>(trial);
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, backward); }
