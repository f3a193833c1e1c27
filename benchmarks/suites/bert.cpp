#include "../harness.hpp"
#include "bert/model.hpp"

using namespace weft;
using namespace examples::bert;

namespace {

MaskedLM<float> stored_model(benchmarks::Trial& trial) {
  auto model = [] {
    const OnDevice shapes_only(Device::meta());
    return MaskedLM<float>(Config{});
  }();
  load_state_dict(model, sub_dict(trial.inputs, "model"));
  std::erase_if(trial.inputs, [](const auto& entry) { return entry.first.starts_with("model."); });
  return model;
}

void training(benchmarks::Trial& trial, MaskedLM<float> model) {
  const Tokens tokens{trial.inputs.at("ids").as<i64>()};
  const Targets targets{trial.inputs.at("positions").as<i64>(), trial.inputs.at("labels").as<i64>()};
  optim::AdamW optimizer(model, {.lr = 1e-5});
  const Autocast<bf16> mixed(trial.variant.starts_with("train bf16"));
  set_cache_limit(std::size_t{4} << 30);  // as the example does. tools/compare has malloc do the same for PyTorch
  const auto step = [&] {
    optimizer.zero_grad();
    const auto loss = *model(tokens, targets).loss;
    loss.backward();
    optimizer.step();
    return loss.detach();
  };
  trial.warm_up = 2;  // the second step still asks for memory, as the optimizer's state has taken some of the first's
  if (!trial.variant.ends_with("check")) return trial.time(step);
  eval(model);  // the two sides would drop different elements
  trial.results["first loss"] = step();
  for (const auto& [name, parameter] : named_parameters(model)) trial.results[name] = parameter.grad();
  trial.results["second loss"] = step();
}

void inference(benchmarks::Trial& trial, auto encoder) {
  const Tokens tokens{trial.inputs.at("sentence").as<i64>()};
  eval(encoder);
  const NoGrad no_grad;
  trial.results["hidden"] = cast<float>(encoder(tokens));
  trial.time([&] { return encoder(tokens); });
}

void run_variant(benchmarks::Trial& trial) {
  if (trial.variant.starts_with("train")) return training(trial, stored_model(trial));
  Bert<float> encoder = stored_model(trial).bert;
  if (trial.variant == "infer bf16") return inference(trial, cast<bf16>(std::move(encoder)));
  inference(trial, std::move(encoder));
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, run_variant); }
