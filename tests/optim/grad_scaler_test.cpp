#include "weft/optim/grad_scaler.hpp"

#include <limits>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/ops/creation.hpp"
#include "weft/optim/sgd.hpp"

namespace weft::grad_scaler_test {

using test::fails_naming;
using test::values;
using test::Values;

constexpr float infinity = std::numeric_limits<float>::infinity();

struct Weights {
  Parameter<float> weight{ones({3})};
  WEFT_FIELDS(Weights, weight);
};

struct Trainee {
  Weights model;
  optim::SGD optimizer{model, {.lr = 0.5}};

  /// Makes the true gradient {1, 1, last}.
  void backward(const optim::GradScaler& scaler, float last) const {
    optimizer.zero_grad();
    scaler.scale(sum(model.weight * tensor<float>({1, 1, last}, {3}))).backward();
  }
  bool iterate(optim::GradScaler& scaler, float last) {
    backward(scaler, last);
    const bool stepped = scaler.step(optimizer, model);
    scaler.update();
    return stepped;
  }
};

TEST_CASE("GradScaler steps with the true gradient, whether or not it was unscaled first") {
  optim::GradScaler scaler;
  Trainee t;
  t.backward(scaler, 4);
  CHECK(values(t.model.weight.grad()) == Values{65536, 65536, 4 * 65536});
  scaler.unscale_(t.model);
  CHECK(values(t.model.weight.grad()) == Values{1, 1, 4});
  CHECK(scaler.step(t.optimizer, t.model));
  scaler.update();
  CHECK(t.iterate(scaler, 4));
  CHECK(values(t.model.weight) == Values{0, 0, -3});
}

TEST_CASE("GradScaler skips and backs off on infinity and NaN, and grows after a run of finite gradients") {
  optim::GradScaler scaler({.init_scale = 64, .growth_factor = 4, .growth_interval = 2});
  Trainee t;
  Values scales, steps;
  for (const float last : {0.F, -infinity, 0.F, 0.F, 0.F, infinity * 0, 0.F, 0.F}) {
    steps.push_back(t.iterate(scaler, last));
    scales.push_back(scaler.get_scale());
  }
  CHECK(steps == Values{1, 0, 1, 1, 1, 0, 1, 1});
  CHECK(scales == Values{64, 32, 32, 128, 128, 64, 64, 256});
  CHECK(values(t.model.weight) == Values{-2, -2, 1});
}

TEST_CASE("GradScaler's scale reaches neither infinity nor zero") {
  optim::GradScaler scaler({.init_scale = 0x1p127, .growth_interval = 1});
  Trainee t;
  t.iterate(scaler, 0);
  CHECK(scaler.get_scale() == 0x1p127);
  scaler.update(0x1p-126);
  t.iterate(scaler, infinity);
  CHECK(scaler.get_scale() == 0x1p-126);
}

TEST_CASE("GradScaler skips only the optimizer whose gradients overflowed") {
  optim::GradScaler scaler;
  Trainee good, bad;
  good.backward(scaler, 1);
  bad.backward(scaler, infinity);
  CHECK(scaler.step(good.optimizer, good.model));
  CHECK_FALSE(scaler.step(bad.optimizer, bad.model));
  scaler.update();
  CHECK(scaler.get_scale() == 32768);
}

TEST_CASE("GradScaler rescues a gradient that underflows in f16") {
  for (const bool enabled : {false, true}) {
    optim::GradScaler scaler({.enabled = enabled});
    const Weights model;
    scaler.scale(sum(cast<float>(cast<f16>(model.weight))) * 0x1p-30).backward();
    scaler.unscale_(model);
    CHECK(values(model.weight.grad()) == Values(3, enabled ? 0x1p-30 : 0));
  }
}

TEST_CASE("GradScaler carries on from its state, and a bad state changes nothing") {
  optim::GradScaler first({.init_scale = 8, .growth_interval = 2}), second({.growth_interval = 2});
  Trainee t;
  t.iterate(first, 1);
  second.load_state_dict(first.state_dict());
  for (const auto& [name, value] : StateDict{{"grad_scaler.version", full<i64>({}, 2)},
                                             {"scale", full<f64>({}, 0)},
                                             {"growth_tracker", full<i64>({}, -1)},
                                             {"stray", full<i64>({}, 1)}}) {
    StateDict state = optim::GradScaler().state_dict();
    state[name] = value;
    CHECK(fails_naming(name, [&] { second.load_state_dict(state); }));
  }
  t.iterate(second, 1);
  CHECK(second.get_scale() == 16);
}

TEST_CASE("GradScaler refuses bad options and calls out of order") {
  CHECK(fails_naming("init_scale", [] { optim::GradScaler({.init_scale = infinity}).get_scale(); }));
  CHECK(fails_naming("growth_factor", [] { optim::GradScaler({.growth_factor = 1}).get_scale(); }));
  CHECK(fails_naming("backoff_factor", [] { optim::GradScaler({.backoff_factor = 1}).get_scale(); }));
  CHECK(fails_naming("growth_interval", [] { optim::GradScaler({.growth_interval = 0}).get_scale(); }));
  optim::GradScaler scaler;
  Trainee t;
  CHECK(fails_naming("step() first", [&] { scaler.update(); }));
  t.backward(scaler, 1);
  scaler.step(t.optimizer, t.model);
  CHECK(fails_naming("unscaled already", [&] { scaler.unscale_(t.model); }));
  CHECK(fails_naming("twice", [&] { scaler.step(t.optimizer, t.model); }));
  CHECK(values(t.model.weight) == Values(3, 0.5));
}

}  // namespace weft::grad_scaler_test
