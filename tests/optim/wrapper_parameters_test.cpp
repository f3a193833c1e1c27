#include <cmath>
#include <functional>
#include <string>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/subclasses.hpp"
#include "weft/ops/random.hpp"
#include "weft/optim/adam.hpp"
#include "weft/optim/average.hpp"
#include "weft/optim/clip.hpp"
#include "weft/optim/grad_scaler.hpp"
#include "weft/optim/lbfgs.hpp"
#include "weft/optim/sgd.hpp"

// The expected values come from plain parameters, which optimizer_test.cpp holds to PyTorch's.
namespace weft::wrapper_parameters_test {
using namespace test;

template <class P>
struct One {
  Parameter<P> weight;
  WEFT_FIELDS(One, weight);
};
template <class Subclass, class T = float>
using Wrapped = One<Params<T, wrapper<Subclass>>>;

struct Two {
  Parameter<float> a, b;
  WEFT_FIELDS(Two, a, b);
};

const Shape shape{2, 3, 5};

template <class T>
auto pair(const DynTensor<T>& a, const DynTensor<T>& b) {
  return wrap<Pair>(Pair::Parts<T>{a, b});
}

template <class Subclass, class T>
Wrapped<Subclass, T> module_of(const Tensor<T, wrapper<Subclass>>& weight) {
  return {Parameter<Params<T, wrapper<Subclass>>>(weight)};
}

/// Gives the identity of `from` a new body, as a conversion does.
template <class P, class Q>
One<P> rehouse(const One<Q>& from, const TensorOf<P>& value) {
  detail::enable_training<ElementOf<P>>();
  const Parameter<P> fresh(value);
  identity_of(from.weight)->body = detail::handle(fresh);
  return {Parameter<P>(identity_of(from.weight))};
}

template <class Optimizer>
void check_pair_steps(const typename Optimizer::Options& options, const std::string& state_name) {
  manual_seed(1);
  const Two plain{Parameter<float>(randn(shape)), Parameter<float>(randn(shape))};
  const auto model = module_of(pair<float>(plain.a.detach(), to_layout<channels_last>(plain.b.detach())));
  Optimizer expected(plain, options), optimizer(model, options);
  for (int step = 0; step < 4; ++step) {
    const auto da = randn(shape), db = randn(shape);
    plain.a.set_grad(clone(da));
    plain.b.set_grad(clone(db));
    model.weight.set_grad(pair<float>(to_layout<channels_last>(da), db));
    CHECK(near({clip_grad_norm_(model, 1)}, {clip_grad_norm_(plain, 1)}));
    expected.step();
    optimizer.step();
    Optimizer resumed(model, options);
    resumed.load_state_dict(optimizer.state_dict());
    optimizer = std::move(resumed);
  }
  CHECK(near(values(unwrap(model.weight).a), values(plain.a)));
  CHECK(near(values(unwrap(model.weight).b), values(plain.b)));
  CHECK(near(values(optimizer.state_dict().at("weight.b." + state_name).template as<float, strided>()),
             values(expected.state_dict().at("b." + state_name).template as<float>())));
}

TEST_CASE("each inner tensor of a wrapper is clipped and stepped as a parameter, whatever its gradient's layout") {
  check_pair_steps<optim::AdamW>({.lr = 0.1, .amsgrad = true}, "exp_avg");
  check_pair_steps<optim::SGD>({.lr = 0.1, .momentum = 0.9}, "momentum_buffer");
}

TEST_CASE("nested wrappers are scaled, stepped and averaged, and their state is named by its path") {
  const auto nested = [](float first) {
    const auto part = [&](float k) { return full({2}, first * k); };
    return wrap<NestedPair>(NestedPair::Parts<float>{pair<float>(part(1), part(2)), pair<float>(part(3), part(4))});
  };
  const auto model = module_of(nested(1)), average = module_of(nested(1));
  optim::SGD optimizer(model, {.lr = 0.5, .momentum = 0.5});
  optim::GradScaler scaler({.init_scale = 8});
  model.weight.set_grad(nested(INFINITY));
  CHECK(!scaler.step(optimizer, model));
  scaler.update();
  model.weight.set_grad(nested(4));
  CHECK(scaler.step(optimizer, model));
  CHECK(values(unwrap(unwrap(model.weight).b).a) == Values{1.5, 1.5});
  CHECK(values(optimizer.state_dict().at("weight.b.b.momentum_buffer").as<float>()) == Values{4, 4});
  optim::update_average(average, model, 0.5);
  CHECK(values(unwrap(unwrap(average.weight).b).b) == Values{3, 3});
}

TEST_CASE("a wrapper with plain results is stepped and averaged by its plain value") {
  const auto fixed = [](float value) { return module_of(to_layout<wrapper<FixedPoint>>(full({2}, value))); };
  const auto model = fixed(1), average = fixed(0);
  optim::SGD optimizer(model, {.lr = 0.1, .momentum = 0.5});
  model.weight.set_grad(ones({2}));
  optimizer.step();
  CHECK(values(unwrap(model.weight).steps) == Values(2, std::round(0.9 * 4096)));
  CHECK(optimizer.state_dict().contains("weight.momentum_buffer"));
  optim::update_average(average, model, 0.5);
  CHECK(values(unwrap(average.weight).steps) == Values(2, 1843));
}

TEST_CASE("an update below half the gap between bf16 values is lost") {
  const Parameter<bf16> weight(tensor<bf16>({bf16(1), bf16(0.125)}, {2}));
  weight.set_grad(ones<bf16>({2}));
  optim::Adam(weight, {.lr = 1e-3}).step();
  CHECK(values(weight) == Values{1, 0.125 - 1.0 / 1024});
}

TEST_CASE("a gradient whose inner tensor has another shape is refused, and nothing changes") {
  const auto model = module_of(pair<float>(ones({2}), ones({3})));
  optim::SGD optimizer(model, {.lr = 1});
  model.weight.set_grad(pair<float>(ones({2}), ones({2})));
  CHECK(fails_naming("'weight.b'", [&] { optimizer.step(); }));
  CHECK(values(unwrap(model.weight).a) == Values{1, 1});
}

TEST_CASE("L-BFGS minimises over every inner tensor, and carries on when the wrapper is taken off") {
  const auto model = module_of(pair<double>(zeros<double>({2}), zeros<double>({2})));
  optim::LBFGS optimizer(model);
  optimizer.step([&] {
    const auto [a, b, tag] = unwrap(model.weight.detach());
    model.weight.set_grad(pair<double>(a - 1, b * 4 - 8));
    double loss = 0;
    for (int k = 0; k < 2; ++k) loss += std::pow(values(a)[k] - 1, 2) / 2 + 2 * std::pow(values(b)[k] - 2, 2);
    return loss;
  });
  CHECK(near(values(unwrap(model.weight).a), {1, 1}, 1e-4));
  CHECK(near(values(unwrap(model.weight).b), {2, 2}, 1e-4));
  const auto plain = rehouse<double>(model, zeros<double>({2}));
  CHECK(optimizer.state_dict().size() == 2);
  optimizer.step([&] {
    plain.weight.set_grad(plain.weight.detach() - 3);
    return std::pow(values(plain.weight)[0] - 3, 2);
  });
  CHECK(near(values(plain.weight), {3, 3}, 1e-4));
}

TEST_CASE("an optimizer's state follows its parameter to another element type, layout and wrapper") {
  manual_seed(2);
  const One<float> straight{Parameter<float>(randn(shape))}, first{Parameter<float>(clone(straight.weight.detach()))};
  const One<float> average{Parameter<float>(zeros(shape))};
  const auto listed = parameters(first);
  optim::Adam expected(straight, {.lr = 0.1}), optimizer(first, {.lr = 0.1});
  const auto step = [&](const auto& model, const auto& convert, double tolerance) {
    const auto gradient = randn(shape);
    straight.weight.set_grad(gradient);
    model.weight.set_grad(convert(gradient));
    expected.step();
    optimizer.step();
    CHECK(near(values(model.weight), values(straight.weight), tolerance));
    CHECK(near({clip_grad_norm_(listed, 1e9, {.norm_type = INFINITY})},
               {clip_grad_norm_(straight, 1e9, {.norm_type = INFINITY})}, tolerance));
    optim::update_average(average, model, 0);
    CHECK(near(values(average.weight), values(model.weight)));
  };
  const auto now = [&] { return straight.weight.detach(); };
  const auto widen = [](const Tensor<float>& x) { return to_layout<channels_last>(cast<double>(x)); };
  const auto pair_up = [](const Tensor<float>& x) { return to_layout<wrapper<Pair>>(x); };
  const auto narrow = [](const Tensor<float>& x) { return cast<bf16>(x); };
  step(first, std::identity{}, 0);

  const auto wide = rehouse<Params<double, channels_last>>(first, widen(now()));
  CHECK(optimizer.state_dict().at("weight.exp_avg").dtype() == DType::f64);
  step(wide, widen, 1e-6);

  const auto paired = rehouse<Params<float, wrapper<Pair>>>(wide, pair_up(now()));
  step(paired, pair_up, 1e-6);
  CHECK(near(values(unwrap(paired.weight).b), values(straight.weight)));

  const auto small = rehouse<bf16>(paired, narrow(now()));
  step(small, narrow, 1e-2);
  CHECK(optimizer.state_dict().at("weight.exp_avg").dtype() == DType::f32);

  const auto resized = rehouse<float>(small, zeros({100}));
  resized.weight.set_grad(ones({100}));
  optimizer.step();
  CHECK(near(values(resized.weight), Values(100, -0.1)));
}

}  // namespace weft::wrapper_parameters_test
