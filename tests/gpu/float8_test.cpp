#include <cmath>
#include <weft/weft.hpp>

#include "support/catch.hpp"
#include "support/on_both_devices.hpp"

namespace weft::test::gpu_float8 {

TEMPLATE_TEST_CASE("a GPU reads and writes the CPU's float8 codes", "[gpu][float8]", e4m3, e5m2) {
  const auto decode = [](const Tensor<u8>& codes) { return dequantize(from_float8_codes<TestType>(codes, 3)); };
  CHECK(difference_on_gpu(0, decode, arange<u8>(256)) == "none");

  const auto encode = [](const auto& x) { return float8_codes<TestType>(x); };
  const auto spread = exp(randn({999}) * 6) * sign(randn({999}));
  CHECK(difference_on_gpu(0, encode, spread) == "none");
  CHECK(difference_on_gpu(0, encode, tensor<double>({-0.0, 1.0625, 1.125, 1e9, -INFINITY, NAN})) == "none");

  const auto round_trip = [](const Tensor<bf16>& x) { return dequantize(to_float8<TestType>(x)); };
  const auto x = randn<bf16>({70, 71}), there = to_gpu(x);
  CHECK(waits_in([&] { round_trip(there); }) == 0);
  CHECK(difference_on_gpu(0, round_trip, x) == "none");
}

template <class Subclass>
void check_linear_follows_cpu() {
  const auto run = [](Device device) {
    manual_seed(4);
    const nn::Linear<Params<float, wrapper<Subclass>>> layer(37, 19);
    const auto x = to(randn({2, 3, 37}), device).requires_grad_(), upstream = to(randn({2, 3, 19}), device);
    to(layer, device);
    Tensor<float> y;
    const auto forward_and_backward = [&] {
      y = layer(x);
      y.backward(upstream);
    };
    CHECK(waits_in(forward_and_backward) == 0);
    return cat({flatten(y), flatten(x.grad()), flatten(to_layout<contiguous>(layer.weight.grad()))}, 0);
  };
  CHECK(difference_from_cpu(run(Device::cuda()), run(Device::cpu()), 1e-5) == "none");
}

TEST_CASE("float8 linear layers give the CPU's values and gradients on a GPU, with no wait", "[gpu][float8]") {
  check_linear_follows_cpu<Float8Training>();
  check_linear_follows_cpu<Float8<e4m3>>();
}

}  // namespace weft::test::gpu_float8
