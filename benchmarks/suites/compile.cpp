#include "../harness.hpp"

using namespace weft;

namespace {

/// The variants are "pointwise" and "pointwise compiled".
void pointwise_chain(benchmarks::Trial& trial) {
  const bool compiled = trial.variant.ends_with("compiled");
  const auto x = trial.inputs.at("x").as<float>(), y = trial.inputs.at("y").as<float>();
  const auto plain = [&] { return abs(relu((x * y + 1) * x - y) * 0.5 + x) * y - 2; };
  const auto fast = compile(plain);
  const auto run = [&] { return compiled ? fast() : plain(); };
  trial.time(run);
  if (trial.repeats == 1) trial.results["result"] = run();
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, pointwise_chain); }
