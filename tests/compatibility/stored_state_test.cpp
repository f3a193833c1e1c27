// tests/data/format1 holds runs that weft saved when each format was at version 1, and the weights that those runs went
// on to reach. The files must never be written again: a new version gets a new folder, from the hidden test at the end.

#include <map>
#include <string>
#include <tuple>
#include <type_traits>
#include <weft/weft.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"

namespace weft::stored_state_test {
using namespace test;

const std::string format1 = WEFT_TEST_DATA "/format1/";
constexpr Index samples = 10;

Tensor<float> inputs() { return sin(reshape(linspace(0, 29, 3 * samples), {samples, 3}) * 0.7); }
Tensor<float> targets() { return cos(reshape(linspace(0, 19, 2 * samples), {samples, 2})); }

/// Uses everything that has state. An epoch is three batches, so a run of four steps stops inside its second.
template <class Optimizer, class P = float>
struct Run {
  static constexpr bool is_lbfgs = std::is_same_v<Optimizer, optim::LBFGS>;

  nn::Linear<P> model{3, 2};
  nn::Linear<float> average{3, 2};
  Optimizer optimizer;
  optim::GradScaler scaler{{.growth_interval = 3}};
  data::TensorLoader<Tensor<float>, Tensor<float>> loader;

  Run(const typename Optimizer::Options& options, std::uint64_t seed)
      : optimizer(model, options),
        loader(std::tuple(inputs(), targets()), {.batch_size = 4, .shuffle = true, .seed = seed}) {}

  void step() {
    const auto batch = loader.next();
    const Tensor<float> x = std::get<0>(batch), y = std::get<1>(batch) + randn_like(std::get<1>(batch)) * 0.1;
    if constexpr (is_lbfgs) {
      optimizer.step([&] {
        optimizer.zero_grad();
        auto loss = mse_loss(model(x), y);
        loss.backward();
        return loss;
      });
    } else {
      optimizer.zero_grad();
      scaler.scale(mse_loss(model(x), y)).backward();
      scaler.step(optimizer, model);
      scaler.update();
    }
    optim::update_average(average, model, 0.5);
  }

  /// Where four more steps lead.
  StateDict outcome() {
    for (int k = 0; k < 4; ++k) step();
    return {{"model", model(inputs()).detach()},
            {"average", average(inputs()).detach()},
            {"scale", full<float>({}, scaler.get_scale())}};
  }

  std::map<std::string, StateDict> state() const {
    const Generator& generator = default_generator();
    return {{"model", clone(state_dict(model))},
            {"average", clone(state_dict(average))},
            {"optimizer", clone(optimizer.state_dict())},
            {"scaler", scaler.state_dict()},
            {"loader", loader.state_dict()},
            {"generator", {{"seed", full<i64>({}, generator.seed())}, {"offset", full<i64>({}, generator.offset())}}}};
  }

  void restore(const StateDict& stored) {
    load_state_dict(model, sub_dict(stored, "model"));
    load_state_dict(average, sub_dict(stored, "average"));
    optimizer.load_state_dict(sub_dict(stored, "optimizer"));
    scaler.load_state_dict(sub_dict(stored, "scaler"));
    loader.load_state_dict(sub_dict(stored, "loader"));
    default_generator() =
        Generator(stored.at("generator.seed").as<i64>().item(), stored.at("generator.offset").as<i64>().item());
  }
};

/// Calls `f(file, the optimizer's kind, run)` for each stored run.
void each_run(std::uint64_t seed, const auto& f) {
  manual_seed(seed);
  f("adamw.safetensors", "adam", Run<optim::AdamW>({.lr = 0.1, .amsgrad = true}, seed));
  f("sgd.safetensors", "sgd", Run<optim::SGD>({.lr = 0.1, .momentum = 0.9}, seed));
  f("lbfgs.safetensors", "lbfgs", Run<optim::LBFGS>({.lr = 0.2, .max_iter = 1}, seed));
  f("float8.safetensors", "adam", Run<optim::AdamW, Params<float, wrapper<Float8<e4m3>>>>({.lr = 0.1}, seed));
  f("float8_training.safetensors", "adam",
    Run<optim::AdamW, Params<float, wrapper<Float8Training>>>({.lr = 0.1}, seed));
}

bool agree(const AnyTensor& got, const AnyTensor& want) {
  return got.shape() == want.shape() && near(values(got.as<float>()), values(want.as<float>()), 1e-4);
}

struct ShardedRun {
  dist::FSDP<nn::Linear<Params<float, wrapper<dist::Sharded>>>> model;
  optim::AdamW optimizer{model, {.lr = 0.1}};
  dist::ShardingSampler sampler;

  ShardedRun(const dist::Group& world, std::uint64_t seed)
      : model(dist::fully_shard(nn::Linear<float>(3, 2), dist::DeviceMesh(world))),
        sampler(samples, world, {.batch_size = 6 / world.size(), .shuffle = true, .drop_last = true, .seed = seed}) {}

  /// The whole weights after three more steps.
  StateDict outcome() {
    for (int k = 0; k < 3; ++k) {
      const auto picks = sampler.next();
      optimizer.zero_grad();
      mse_loss(model(inputs()[picks]), targets()[picks]).backward();
      optimizer.step();
    }
    return clone(dist::full_state_dict(model));
  }
};

TEST_CASE("a run that was saved in format 1 goes on as it would have", "[compatibility]") {
  each_run(99, [](const std::string& file, const std::string& /*kind*/, auto run) {
    const StateDict stored = load_safetensors(format1 + file);
    run.restore(stored);
    for (const auto& [name, value] : run.outcome()) {
      INFO(file << ": " << name);
      CHECK(agree(value, stored.at("outcome." + name)));
    }
  });
}

TEST_CASE("state of a later format is refused by name", "[compatibility]") {
  each_run(99, [](const std::string& file, const std::string& kind, auto run) {
    const std::map<std::string, std::string> versions{
        {"optimizer.", kind + ".version"}, {"scaler.", "grad_scaler.version"}, {"loader.", "loader.version"}};
    for (const auto& [part, version] : versions) {
      StateDict stored = load_safetensors(format1 + file);
      stored.at(part + version) = full<i64>({}, 2);
      INFO(file << ": " << version);
      CHECK(fails_naming("'" + version + "' is 2, expected 1.\nA later release", [&] { run.restore(stored); }));
    }
  });
}

TEST_CASE("a sharded checkpoint of format 1 from two ranks goes on under three", "[compatibility]") {
  const StateDict rest = load_safetensors(format1 + "sharded_rest.safetensors");
  StateDict outcome;
  dist::spawn(3, [&](dist::Group& world) {
    ShardedRun run(world, 99);
    dist::load_sharded(format1 + "sharded", run.model, run.optimizer);
    run.sampler.load_state_dict(sub_dict(rest, "sampler"));
    const StateDict weights = run.outcome();
    if (world.rank() == 0) outcome = weights;
  });
  CHECK(agree(outcome.at("weight"), rest.at("outcome.weight")));
  CHECK(agree(outcome.at("bias"), rest.at("outcome.bias")));
}

TEST_CASE("writes today's formats to the current folder", "[.write_formats]") {
  each_run(7, [](const std::string& file, const std::string& /*kind*/, auto run) {
    run.outcome();
    auto parts = run.state();
    parts["outcome"] = run.outcome();
    save_safetensors(file, parts);
  });
  dist::spawn(2, [](dist::Group& world) {
    ShardedRun run(world, 7);
    run.outcome();
    dist::save_sharded("sharded", run.model, run.optimizer);
    const std::map<std::string, StateDict> rest{{"sampler", run.sampler.state_dict()}, {"outcome", run.outcome()}};
    if (world.rank() == 0) save_safetensors("sharded_rest.safetensors", rest);
  });
}

}  // namespace weft::stored_state_test
