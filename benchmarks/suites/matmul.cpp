#include "../harness.hpp"

using namespace weft;

namespace {

void products(benchmarks::Trial& trial) {
  for (const auto& entry : sub_dict(trial.inputs, "a")) {
    const std::string& name = entry.first;
    const auto operand = [&](const std::string& prefix, char turn) {
      const Tensor<float, strided> stored = trial.inputs.at(prefix + name).as<float>();
      return turn == 't' ? transpose(stored, 0, 1) : stored;
    };
    const auto a = operand("a.", name[name.size() - 2]), b = operand("b.", name.back());
    if (trial.variant == "results") {
      trial.results[name] = matmul(a, b);
    } else {
      trial.time([&] { return matmul(a, b); }, name);
    }
  }
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, products); }
