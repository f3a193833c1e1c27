#include <chrono>
#include <string>
#include <tuple>

#include "../harness.hpp"

// Times every case of one shape, each under its name. The variant "checked" keeps their tensors too.
using namespace weft;

namespace {

template <class T, class InputLayout>
void time_input_layout(benchmarks::Trial& trial, const std::string& element) {
  const auto given = [&](const char* name) { return cast<T>(trial.inputs.at(name).as<float>()).detach(); };
  const auto keep = [&](const std::string& name, const AnyTensor& tensor) {
    if (trial.variant == "checked") trial.results[name] = tensor;
  };
  const auto input = to_layout<InputLayout>(given("input")).requires_grad_();
  const auto weight = given("weight").requires_grad_(), bias = given("bias").requires_grad_();
  const Index groups = trial.inputs.at("groups").as<i64>().item();
  const std::string prefix = element + "/" + std::string(InputLayout::name) + "_input/";

  const auto forward = [&] { return group_norm(input, groups, weight, bias); };
  trial.time(forward, prefix + "forward");
  const auto output = forward();
  keep(prefix + "forward/output", output.detach());

  const auto time_backward = [&]<class GradLayout>(GradLayout /*layout*/) {
    const auto upstream = to_layout<GradLayout>(given("upstream"));
    const auto backward = [&] { return grad(output, std::tie(input, weight, bias), upstream, {.retain_graph = true}); };
    const std::string name = prefix + std::string(GradLayout::name) + "_grad";
    trial.time(backward, name);
    const auto [of_input, of_weight, of_bias] = backward();
    keep(name + "/input", of_input);
    keep(name + "/weight", of_weight);
    keep(name + "/bias", of_bias);
  };
  time_backward(contiguous{});
  time_backward(channels_last{});
}

template <class T>
void time_element(benchmarks::Trial& trial, const std::string& element) {
  time_input_layout<T, contiguous>(trial, element);
  time_input_layout<T, channels_last>(trial, element);
  const auto a = cast<T>(trial.inputs.at("input").as<float>()), b = cast<T>(trial.inputs.at("upstream").as<float>());
  trial.time([&] { return a + b; }, element + "/add");
}

void time_all(benchmarks::Trial& trial) {
  // The peer's process is long under way, and a new one's threads take a while to settle on cores of their own.
  const auto x = trial.inputs.at("input").as<float>();
  const auto settled = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
  while (std::chrono::steady_clock::now() < settled) {
    const auto twice = x + x;
    synchronize(twice.device());
  }
  time_element<float>(trial, "f32");
  time_element<bf16>(trial, "bf16");
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, time_all); }
