#include "../harness.hpp"

using namespace weft;

namespace {

void passes(benchmarks::Trial& trial) {
  trial.warm_up = 1;
  for (const auto& entry : sub_dict(trial.inputs, "x")) {
    const std::string& name = entry.first;
    auto x = to_layout<channels_last>(entry.second.as<float>());
    auto weight = trial.inputs.at("weight." + name).as<float>();
    const auto seed = to_layout<channels_last>(trial.inputs.at("grad." + name).as<float>());
    const auto forward = [&] {
      return conv2d(x, weight, {.stride = x.size(2) / seed.size(2), .padding = (weight.size(2) - 1) / 2});
    };
    const auto measure = [&](const char* direction, const auto& pass) {
      if (trial.variant == "results") {
        trial.results[name + direction] = pass();
      } else {
        trial.time(pass, name + direction);
      }
    };
    const auto measure_gradient = [&](const char* direction, auto& leaf) {
      leaf.requires_grad_(true);
      const auto y = forward();
      measure(direction, [&] { return grad(y, leaf, seed, {.retain_graph = true}); });
      leaf.requires_grad_(false);
    };
    measure("/forward", forward);
    if (x.size(1) > 3) measure_gradient("/input", x);
    measure_gradient("/weight", weight);
  }
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, passes); }
