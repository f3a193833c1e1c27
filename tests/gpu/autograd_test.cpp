#include <limits>
#include <weft/weft.hpp>

#include "support/catch.hpp"
#include "support/on_both_devices.hpp"
#include "support/subclasses.hpp"

namespace weft::gpu_autograd_test {

using namespace test;

constexpr Device gpu = Device::cuda(), cpu = Device::cpu();

TEST_CASE("gradients come back through every device that a graph crosses") {
  const auto x = tensor<double>({1, 2, 3}).requires_grad_();
  const auto w = to(tensor<double>({4, 5, 6}), gpu).requires_grad_();
  const auto product = to(to(x, gpu) * w, Device::cuda(cuda_device_count() - 1));
  sum(pin_memory(to(product * product, cpu) + x)).backward();
  CHECK(x.grad().device() == cpu);
  CHECK(values(x.grad()) == Values{33, 101, 217});
  CHECK(w.grad().device() == gpu);
  CHECK(values(w.grad()) == Values{8, 40, 108});
}

TEST_CASE("first, second and forward derivatives across devices match finite differences") {
  manual_seed(1);
  const auto there_and_back = [](const auto& x) { return to(sin(to(x, gpu)), cpu) * x; };
  const auto back_and_there = [](const auto& x) { return to(sin(to(x, cpu)), gpu) * x; };
  const auto x = randn<double>({2, 2});
  CHECK(gradgradcheck(there_and_back, clone(x).requires_grad_(), {.check_forward_ad = true}));
  CHECK(gradcheck(back_and_there, to(x, gpu).requires_grad_(), {.check_forward_ad = true}));
}

TEST_CASE("the gradients that the engine makes up are on the GPU too") {
  const auto x = to(tensor<double>({1, 2, 3, 4}), gpu).requires_grad_(), unused = clone(x.detach()).requires_grad_();
  CHECK(waits_in([&] { sum(chunk<2>(x, 0)[1]).backward(); }) == 0);
  CHECK(values(x.grad()) == Values{0, 0, 1, 1});
  CHECK(grad(sum(x), unused, {.materialize_grads = true}).device() == gpu);
  CHECK(jvp([&](const auto&) { return unused.detach(); }, x, x.detach()).second.device() == gpu);
}

TEST_CASE("a gradient on another device than its tensor is refused") {
  const auto x = to(ones<double>({2}), gpu).requires_grad_();
  const auto here = ones<double>({2});
  CHECK(fails_naming("'gradient' is on cpu, expected cuda:0", [&] { (x * x).backward(here); }));
  CHECK(fails_naming("'gradient' is on cpu, expected cuda:0", [&] { x.set_grad(here); }));
  CHECK(fails_naming("'tangents' is on cpu", [&] { jvp([](const auto& y) { return y; }, x, here); }));
  CHECK(fails_naming("cpu", [&] { x.detach().add_(here); }));
  CHECK(fails_naming("cuda:0", [&] { here.add_(x.detach()); }));
  x.register_hook([&](const AnyTensor& /*gradient*/) { return here.detach(); });
  CHECK(fails_naming("'the hook's result' is on cpu", [&] { sum(x).backward(); }));
  CHECK(!x.has_grad());
}

TEST_CASE("a checkpoint runs again on the device, and with the random numbers, that it first had") {
  const auto gradient_on = [](Device device) {
    const auto x = to(tensor<double>({1, 2, 3}), device).requires_grad_();
    manual_seed(2);
    const auto y = [&] {
      const OnDevice scope(device);
      return checkpoint([](const auto& input) { return sin(input * rand<double>({3})); }, x);
    }();
    sum(y).backward();
    return x.grad();
  };
  CHECK(difference_from_cpu(gradient_on(gpu), gradient_on(cpu), 1e-12) == "none");
}

TEST_CASE("anomaly detection finds a NaN on a GPU") {
  const auto x = to(tensor<double>({1, -1}), gpu).requires_grad_();
  const DetectAnomaly detecting;
  CHECK(fails_naming("weft::sqrt: its backward made a NaN", [&] { sum(sqrt(x)).backward(); }));
}

TEST_CASE("a wrapper moves whole, and its gradient comes back") {
  const auto pair = to_layout<wrapper<Pair>>(tensor<double>({1, 2})).requires_grad_();
  const auto there = to(pair, gpu);
  CHECK((there.device() == gpu && unwrap(there).b.device() == gpu));
  sum(unwrap(there * there).b).backward();
  CHECK(pair.grad().device() == cpu);
  CHECK(values(unwrap(pair.grad()).a) == Values{0, 0});
  CHECK(values(unwrap(pair.grad()).b) == Values{2, 4});
  CHECK(values(there.detach().copy_(tensor<double>({5, 6}))) == Values{5, 6});

  const auto fixed = to_layout<wrapper<FixedPoint>>(tensor<double>({1, 2})).requires_grad_();
  sum(square(to(fixed, gpu))).backward();
  CHECK(values(fixed.grad()) == Values{2, 4});
}

struct HostOnly {
  static constexpr std::string_view name = "host_only";
  static DynTensor<double> forward(const DynTensor<double>& x) { return x; }
};

TEST_CASE("an op without a device path refuses a GPU by name") {
  const auto x = to(ones<double>({2}), gpu);
  CHECK(fails_naming("weft::host_only: the op cannot run on cuda:0", [&] { dispatch<Tensor<double>>(HostOnly{}, x); }));
}

}  // namespace weft::gpu_autograd_test
