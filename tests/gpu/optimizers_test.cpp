#include <cmath>
#include <limits>
#include <string>
#include <string_view>
#include <vector>
#include <weft/weft.hpp>

#include "support/catch.hpp"
#include "support/on_both_devices.hpp"

namespace weft::test::gpu_optimizers {

/// More tensors than one launch takes, of awkward sizes and every type.
struct Model {
  std::vector<Parameter<float>> many;
  Parameter<Params<float, channels_last>> kernel;
  Parameter<double> wide;
  Parameter<bf16> brain;
  Parameter<f16> half;
  WEFT_FIELDS(Model, many, kernel, wide, brain, half);

  static Model on(Device device) {
    manual_seed(1);
    const OnDevice there(device);
    Model model{{},
                Parameter<Params<float, channels_last>>(rand<float, channels_last>({3, 5, 2, 2})),
                Parameter<double>(rand<double>({4097})),
                Parameter<bf16>(rand<bf16>({9001})),
                Parameter<f16>(rand<f16>({7}))};
    for (Index size = 0; size < 200; ++size) model.many.emplace_back(rand({size % 13}));
    return model;
  }

  void each(const auto& f) const {
    for (const auto& parameter : many) f(parameter);
    f(kernel);
    f(wide);
    f(brain);
    f(half);
  }

  /// Some parameters miss some steps, so that their counts differ.
  void set_gradients(int step) const {
    manual_seed(step);
    int k = 0;
    each([&](const auto& parameter) {
      const auto gradient = rand_like(parameter);
      parameter.zero_grad();
      if (++k > 100 || k % 11 <= step) parameter.set_grad(gradient);
    });
  }
};

/// Between the tensors of two state dicts, to the rounding of each one's type.
std::string difference(const StateDict& got, const StateDict& want) {
  if (got.size() != want.size()) return "the names differ";
  for (const auto& entry : want) {
    std::string found = "none";
    if (!is_floating(entry.second.dtype())) continue;
    detail::visit_floating(entry.second.dtype(), [&]<class T>(T) {
      const auto read = [](const AnyTensor& x) { return values(DynTensor<T>(detail::handle(x))); };
      found = first_difference(read(got.at(entry.first)), read(entry.second), 8 * std::numeric_limits<T>::epsilon(), 1);
    });
    if (found != "none") return entry.first + ": " + found;
  }
  return "none";
}

StateDict gradients(const Model& model) {
  StateDict all;
  model.each([&](const auto& parameter) { all.emplace(std::to_string(all.size()), parameter.grad()); });
  return all;
}

template <class Optimizer>
void check_follows_cpu(const typename Optimizer::Options& options) {
  const Model here = Model::on(Device::cpu()), there = Model::on(Device::cuda());
  Optimizer on_cpu(here, options), on_gpu(there, options);
  // With decay, a 16-bit parameter that rounds the other way would show in its float state.
  on_cpu.add_group({"many.*3", "brain", "half"}).weight_decay = 0;
  on_gpu.add_group({"many.*3", "brain", "half"}).weight_decay = 0;
  for (int step = 0; step < 11; ++step) {
    here.set_gradients(step);
    there.set_gradients(step);
    on_cpu.step();
    CHECK(waits_in([&] { on_gpu.step(); }) == 0);
  }
  CHECK(difference(state_dict(there), state_dict(here)) == "none");
  CHECK(difference(on_gpu.state_dict(), on_cpu.state_dict()) == "none");
}

TEST_CASE("Adam, AdamW and SGD step on a GPU as on the CPU, with no wait", "[gpu][optim]") {
  check_follows_cpu<optim::AdamW>({.lr = 0.01, .weight_decay = 0.1});
  check_follows_cpu<optim::Adam>({.lr = 0.01, .betas = {0.8, 0.5}, .weight_decay = 0.1, .amsgrad = true});
  check_follows_cpu<optim::SGD>({.lr = 0.01, .weight_decay = 0.1});
  check_follows_cpu<optim::SGD>({.lr = 0.01, .momentum = 0.5, .nesterov = true});
}

TEST_CASE("an optimizer's state follows its parameters from device to device", "[gpu][optim]") {
  const Model still = Model::on(Device::cpu()), moving = Model::on(Device::cpu());
  optim::AdamW first(still, {.lr = 0.01}), second(moving, {.lr = 0.01});
  for (const Device device : {Device::cpu(), Device::cuda(), Device::cpu(), Device::cuda()}) {
    to(moving, device);
    still.set_gradients(20);
    moving.set_gradients(20);
    first.step();
    second.step();
    CHECK(second.state_dict().at("brain.exp_avg").device() == device);
  }
  CHECK(second.state_dict().at("brain.exp_avg").dtype() == DType::f32);
  CHECK(difference(state_dict(moving), state_dict(still)) == "none");
}

TEST_CASE("gradients are clipped on a GPU as on the CPU, with no wait", "[gpu][optim]") {
  const Model here = Model::on(Device::cpu()), there = Model::on(Device::cuda());
  for (const double power : {1.0, 2.0, 3.0, double{INFINITY}}) {
    for (const double max_norm : {0.25, 1e9}) {
      CAPTURE(power, max_norm);
      here.set_gradients(20);
      there.set_gradients(20);
      Tensor<double> norm;
      CHECK(waits_in([&] { norm = clip_grad_norm_async_(there, max_norm, {.norm_type = power}); }) == 0);
      CHECK(near({norm.item()}, {clip_grad_norm_(here, max_norm, {.norm_type = power})}, 1e-12));
      CHECK(difference(gradients(there), gradients(here)) == "none");
    }
  }
  clip_grad_value_(here, 0.5);
  CHECK(waits_in([&] { clip_grad_value_(there, 0.5); }) == 0);
  CHECK(difference(gradients(there), gradients(here)) == "none");

  there.half.grad().fill_(NAN);
  CHECK(fails_naming("nan", [&] { clip_grad_norm_(there, 1, {.error_if_nonfinite = true}); }));
  CHECK(std::isnan(clip_grad_norm_(there, 1, {.norm_type = INFINITY})));
}

struct Pair {
  Parameter<float> first, second;
  WEFT_FIELDS(Pair, first, second);
};

TEST_CASE("a module on two devices is clipped and stepped as one", "[gpu][optim]") {
  for (const Device other : {Device::cpu(), Device::cuda(cuda_device_count() - 1)}) {
    const Pair pair{Parameter<float>(to_gpu(zeros({1}))), Parameter<float>(to(zeros({1}), other))};
    pair.first.set_grad(full_like(pair.first, 3));
    pair.second.set_grad(full_like(pair.second, 4));
    CHECK(clip_grad_norm_(pair, 1) == 5);
    optim::SGD(pair, {.lr = 1}).step();
    CHECK(near({pair.first.item(), pair.second.item()}, {-0.6, -0.8}));
  }
}

/// As if four ranks held the same numbers.
struct Quarter {
  static constexpr std::string_view name = "Quarter";

  template <class T>
  struct Parts {
    DynTensor<T> local;
    WEFT_FIELDS(Parts, local);
  };

  template <class T>
  static Parts<T> from_plain(const DynTensor<T>& x) {
    return {x};
  }
  template <class T>
  static auto to_plain(const Parts<T>& parts) {
    return parts.local;
  }
  template <class T>
  static double across_ranks(const Parts<T>& /*parts*/, double measure, bool largest) {
    return largest ? measure : 4 * measure;
  }
  static auto rule(const Op auto& op, const auto&... operands) { return on_each_part<Quarter>(op, operands...); }
};

TEST_CASE("the norm of a gradient on a GPU counts what other ranks hold", "[gpu][optim]") {
  const auto quarter = [] { return to_layout<wrapper<Quarter>>(to_gpu(tensor({3, -4}))); };
  const Parameter<Params<float, wrapper<Quarter>>> weight(quarter());
  weight.set_grad(quarter());
  CHECK(clip_grad_norm_(weight, 100, {.norm_type = INFINITY}) == 4);
  CHECK(clip_grad_norm_(weight, 1) == 10);
  CHECK(near(values(unwrap(weight.grad()).local), {0.3, -0.4}));
}

TEST_CASE("GradScaler unscales on a GPU, and skips a step with an infinite gradient", "[gpu][optim]") {
  const auto weight = Parameter<float>(to_gpu(ones({3})));
  optim::SGD optimizer(weight, {.lr = 1});
  optim::GradScaler scaler({.init_scale = 8});
  for (const double gradient : {4.0, double{INFINITY}}) {
    weight.set_grad(full_like(weight, gradient));
    CHECK(scaler.step(optimizer, weight) == (gradient == 4));
    scaler.update();
    CHECK(values(weight) == Values(3, 0.5));
  }
  CHECK(scaler.get_scale() == 4);
}

TEST_CASE("an average on any device follows a model on a GPU", "[gpu][optim]") {
  const auto model = Parameter<bf16>(to_gpu(full<bf16>({5}, 3)));
  for (const Device device : {Device::cpu(), Device::cuda()}) {
    const auto average = Parameter<float>(to(ones({5}), device));
    optim::update_average(average, model, 0.75);
    CHECK(values(average) == Values(5, 1.5));
  }
}

TEST_CASE("LBFGS takes the CPU's steps on a GPU, also after a move", "[gpu][optim]") {
  const auto solve = [](Device later) {
    manual_seed(2);
    const Pair pair{Parameter<float>(rand({5000})), Parameter<float>(rand({3}))};
    optim::LBFGS optimizer(pair, {.max_iter = 3});
    const auto closure = [&] {
      double loss = 0;
      for (const Parameter<float>* x : {&pair.first, &pair.second}) {
        x->set_grad(sinh(x->detach() * 2));
        for (const double value : values(*x)) loss += std::cosh(2 * value) / 2;
      }
      return loss;
    };
    optimizer.step(closure);
    to(pair, later);
    optimizer.step(closure);
    return pair.first.detach();
  };
  CHECK(difference_from_cpu(solve(Device::cuda()), solve(Device::cpu()), 1e-5) == "none");

  const Pair split{Parameter<float>(to_gpu(zeros({1}))), Parameter<float>(zeros({1}))};
  CHECK(
      fails_naming("LBFGS: got parameters on cuda:0 and on cpu", [&] { optim::LBFGS(split).step([] { return 0; }); }));
}

}  // namespace weft::test::gpu_optimizers
