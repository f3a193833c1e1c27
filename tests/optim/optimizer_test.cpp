#include <cmath>
#include <limits>
#include <stdexcept>
#include <tuple>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::optimizer_test {
using namespace test;

/// From tools/make_module_values.py.
Tensor<double> stored(const char* name) {
  return load_safetensors(WEFT_TEST_DATA "/optimizers.safetensors").at(name).as<double>();
}

template <class P>
struct Rosenbrock {
  using T = ElementOf<P>;
  Parameter<P> weight{cast<T>(stored("start"))};
  WEFT_FIELDS(Rosenbrock, weight);

  /// Sets the gradient, and returns the loss.
  double operator()() const {
    const Values x = values(weight);
    Values slope(x.size());
    double loss = 0;
    for (std::size_t k = 0; k + 1 < x.size(); ++k) {
      const double gap = x[k + 1] - x[k] * x[k];
      loss += 100 * gap * gap + (1 - x[k]) * (1 - x[k]);
      slope[k] -= 400 * gap * x[k] + 2 * (1 - x[k]);
      slope[k + 1] += 200 * gap;
    }
    weight.set_grad(cast<T>(tensor(slope, weight.shape())));
    return loss;
  }
};

void run(auto& optimizer, const auto& problem, int steps) {
  for (int step = 0; step < steps; ++step) {
    if constexpr (requires { optimizer.step(); }) {
      problem();
      optimizer.step();
    } else {
      optimizer.step(problem);
    }
  }
}

using Last = Params<double, channels_last>;

/// Also resumes from stored state, in another layout, which must change no bit.
template <class Optimizer>
void check_trajectory(const char* name, int steps, const typename Optimizer::Options& options) {
  INFO(name);
  const Rosenbrock<double> straight;
  const Rosenbrock<Last> resumed;
  Optimizer first(straight, options), second(resumed, options);
  run(first, straight, steps / 2);
  load_state_dict(resumed, state_dict(straight));
  second.load_state_dict(first.state_dict());
  run(first, straight, steps - steps / 2);
  run(second, resumed, steps - steps / 2);
  CHECK(near(values(straight.weight), values(stored(name)), 1e-8));
  CHECK(values(resumed.weight) == values(straight.weight));
}

TEST_CASE("optimizers follow PyTorch's trajectories, and resume bit for bit") {
  using namespace optim;
  check_trajectory<AdamW>("adamw", 20, {.lr = 0.01, .weight_decay = 0.1});
  check_trajectory<Adam>("adam", 20, {.lr = 0.01, .betas = {0.8, 0.9}, .eps = 1e-3, .weight_decay = 0.5});
  check_trajectory<Adam>("amsgrad", 20, {.lr = 0.05, .betas = {0.5, 0.6}, .amsgrad = true});
  check_trajectory<SGD>("sgd", 20, {.lr = 1e-4, .weight_decay = 0.5});
  check_trajectory<SGD>("dampened", 20, {.lr = 1e-4, .momentum = 0.9, .dampening = 0.3});
  check_trajectory<SGD>("nesterov", 20, {.lr = 1e-4, .momentum = 0.9, .weight_decay = 0.5, .nesterov = true});
  constexpr LineSearch wolfe = LineSearch::strong_wolfe;
  check_trajectory<LBFGS>("lbfgs", 3, {.lr = 0.1, .max_iter = 6, .history_size = 4});
  check_trajectory<LBFGS>("wolfe", 3, {.max_iter = 10, .history_size = 4, .line_search_fn = wolfe});
  check_trajectory<LBFGS>("wolfe_long", 3, {.lr = 30, .max_iter = 10, .max_eval = 40, .line_search_fn = wolfe});
  check_trajectory<LBFGS>("wolfe_short", 3, {.lr = 0.001, .max_iter = 10, .max_eval = 40, .line_search_fn = wolfe});
}

TEST_CASE("AdamW in float stays close to PyTorch in double") {
  const Rosenbrock<float> problem;
  optim::AdamW optimizer(problem, {.lr = 0.01, .weight_decay = 0.1});
  run(optimizer, problem, 20);
  CHECK(near(values(problem.weight), values(stored("adamw")), 1e-5));
}

TEST_CASE("L-BFGS backs away from NaN, and a closure that throws changes nothing") {
  const Parameter<double> x(full<double>({}, 3));
  optim::LBFGS optimizer(x, {.lr = 100, .max_iter = 100, .line_search_fn = optim::LineSearch::strong_wolfe});
  int calls_left = 3;
  const auto closure = [&] {
    if (--calls_left == 0) throw std::runtime_error("third call");
    x.set_grad(full<double>({}, 1 - 1 / x.item()));
    return x.item() - std::log(x.item());
  };
  CHECK_THROWS_AS(optimizer.step(closure), std::runtime_error);
  CHECK((x.item() == 3 && optimizer.state_dict().size() == 2));
  optimizer.step(closure);
  CHECK(near({x.item()}, {1}, 1e-4));
}

TEST_CASE("a bf16 parameter has float state, which a load does not round") {
  const Parameter<bf16> weight(ones<bf16>({3}));
  const auto module = std::tie(weight);
  optim::AdamW optimizer(module, {.lr = 0.25, .weight_decay = 0});
  weight.set_grad(ones<bf16>({3}));
  optimizer.step();
  CHECK(values(weight) == Values(3, 0.75));
  StateDict state = optimizer.state_dict();
  state["0.exp_avg"] = full({3}, 1.001F);
  optimizer.load_state_dict(state);
  CHECK(values(optimizer.state_dict().at("0.exp_avg").as<float>()) == Values(3, 1.001F));
  state["0.exp_avg"] = to(ones({3}), Device::meta());
  CHECK(fails_naming("'0.exp_avg' is on the meta device", [&] { optimizer.load_state_dict(state); }));
}

struct Three {
  Parameter<float> weight{ones({1})}, bias{ones({1})}, unused{ones({1})}, tied = {};
  WEFT_FIELDS(Three, weight, bias, unused, tied);

  void set_grads(float of_weight, float of_bias) const {
    weight.set_grad(full({1}, of_weight));
    bias.set_grad(full({1}, of_bias));
  }
};

TEST_CASE("groups have their own options, a tied parameter steps once, and one with no gradient stays") {
  Three model;
  tie_weights(model.tied, model.weight);
  optim::SGD optimizer(parameters(model), {.lr = 0.5});
  optim::SGD grouped(model, {.lr = 0.5});
  grouped.add_group({"*ia*", "un*d"}).lr = 0.25;
  grouped.set_lr_factor(0.5);
  const Three moved = std::move(model);
  moved.set_grads(1, 1);
  grouped.step();
  CHECK((moved.weight.item() == 0.75F && moved.bias.item() == 0.875F && moved.unused.item() == 1));
  freeze(moved.bias);
  optimizer.step();
  CHECK((moved.tied.item() == 0.25F && moved.bias.item() == 0.875F));
  optimizer.zero_grad();
  CHECK(!moved.weight.has_grad());
  CHECK(fails_naming("no parameter fits 'bia'", [&] { grouped.add_group("bia"); }));
}

TEST_CASE("bad options and bad state are refused, and change nothing") {
  const Three model;
  CHECK(fails_naming("'betas[1]' is 1", [&] { optim::AdamW(model, {.betas = {0.9, 1}}); }));
  CHECK(fails_naming("'nesterov'", [&] { optim::SGD(model, {.nesterov = true}); }));
  CHECK(fails_naming("no parameters", [] { optim::SGD(ones({1})); }));
  optim::AdamW optimizer(model);
  model.set_grads(1, 2);
  optimizer.step();
  const StateDict old = clone(optimizer.state_dict());
  optimizer.step();
  const auto refuses = [&](const char* words, const char* name, const AnyTensor& tensor) {
    StateDict state = old;
    state[name] = tensor;
    if (!tensor.defined()) state.erase(name);
    CHECK(fails_naming(words, [&] { optimizer.load_state_dict(state); }));
    CHECK(optimizer.state_dict().at("weight.step").as<i64>().item() == 2);
  };
  refuses("'adam.version' is 2", "adam.version", full<i64>({}, 2));
  refuses("'bias.exp_avg_sq' is missing", "bias.exp_avg_sq", {});
  refuses("'bias.exp_avg' has shape [2]", "bias.exp_avg", ones({2}));
  refuses("'unused.step' is -1", "unused.step", full<i64>({}, -1));
  refuses("'other.step'", "other.step", zeros<i64>({}));
  CHECK(fails_naming("'sgd.version' is missing", [&] { optim::SGD(model).load_state_dict(old); }));
  optimizer.options().lr = -1;
  const float before = model.weight.item();
  CHECK((fails_naming("'lr' is -1", [&] { optimizer.step(); }) && model.weight.item() == before));
}

TEST_CASE("moments decay to zero without becoming denormal, and the caller's arithmetic keeps denormals") {
  const Three model;
  optim::AdamW optimizer(model);
  model.set_grads(1e-3F, 1e-21F);
  optimizer.step();
  model.set_grads(0, 0);
  const StateDict state = optimizer.state_dict();
  int denormals = 0;
  for (int step = 0; step < 1000; ++step) {
    optimizer.step();
    for (const char* name : {"weight.exp_avg", "bias.exp_avg_sq"}) {
      denormals += std::fpclassify(state.at(name).as<float>().item()) == FP_SUBNORMAL ? 1 : 0;
    }
  }
  CHECK((denormals == 0 && state.at("weight.exp_avg").as<float>().item() == 0));
  const volatile float least = std::numeric_limits<float>::min();
  CHECK(least / 2 > 0);
}

TEST_CASE("clipping and a step give the same bits on any number of threads") {
  const int threads = get_num_threads();
  const auto result = [](int count) {
    set_num_threads(count);
    manual_seed(3);
    const Parameter<float> weight(randn({100'003}));
    weight.set_grad(randn(weight.shape()));
    double squares = 0;
    for (const double value : values(weight.grad())) squares += value * value;
    CHECK(near({clip_grad_norm_(weight, 1)}, {std::sqrt(squares)}, 1e-12));
    optim::AdamW(weight).step();
    return values(weight);
  };
  CHECK(result(1) == result(3));
  set_num_threads(threads);
}

TEST_CASE("clipping scales or clamps the gradients of a whole module") {
  const Three model;
  const auto gradients = [&] { return Values{model.weight.grad().item(), model.bias.grad().item()}; };
  model.set_grads(3, -4);
  CHECK((clip_grad_norm_(model, 10) == 5 && gradients() == Values{3, -4}));
  CHECK(clip_grad_norm_(model, 10, {.norm_type = 1}) == 7);
  CHECK(clip_grad_norm_(model, 10, {.norm_type = INFINITY}) == 4);
  clip_grad_norm_(model, 1);
  CHECK(near(gradients(), {0.6, -0.8}));
  clip_grad_value_(model, 0.7);
  CHECK(near(gradients(), {0.6, -0.7}));
  model.set_grads(NAN, 1);
  CHECK(std::isnan(clip_grad_norm_(model, 1, {.norm_type = INFINITY})));
  model.set_grads(NAN, 1);
  CHECK(fails_naming("nan", [&] { clip_grad_norm_(model, 1, {.error_if_nonfinite = true}); }));
  clip_grad_value_(model, 0.5);
  CHECK((std::isnan(gradients()[0]) && gradients()[1] == 0.5));
}

TEST_CASE("an average moves towards the model, and copies its buffers") {
  const nn::BatchNorm1d<float> model(2);
  const auto average = clone(model);
  const nn::BatchNorm1d<double> wide(2);
  nn::init::constant_(model.weight, 5);
  model.running_mean.fill_(7);
  optim::update_average(average, model, 0.75, {.copy_buffers = false});
  CHECK((values(average.weight) == Values{2, 2} && values(average.running_mean) == Values{0, 0}));
  optim::update_average(wide, model, 0.25);
  CHECK((values(wide.weight) == Values{4, 4} && values(wide.running_mean) == Values{7, 7}));
  CHECK(fails_naming("'weight' has shape [3]", [&] { optim::update_average(average, nn::BatchNorm1d<>(3), 0.5); }));
}

TEST_CASE("schedules give the factors that their formulas say") {
  using namespace optim;
  CHECK(Values{warmup(0, 4), warmup(3, 4), warmup(9, 4), warmup(0, 0)} == Values{0.25, 1, 1, 1});
  CHECK(near({cosine_decay(0, 3), cosine_decay(1, 3), cosine_decay(3, 3, 0.1), cosine_decay(9, 3)}, {1, 0.75, 0.1, 0}));
  CHECK(Values{linear_decay(1, 4), linear_decay(9, 4, 0.5)} == Values{0.75, 0.5});
  CHECK(Values{step_decay(5, 3, 0.5), step_decay(6, 3, 0.5), multi_step_decay(5, {2, 5, 6}, 0.5)} ==
        Values{0.5, 0.25, 0.25});
  CHECK(fails_naming("'steps' is 0", [] { cosine_decay(0, 0); }));
}

}  // namespace weft::optimizer_test
