#include <cmath>
#include <limits>

#include "gpu/layer_checks.hpp"
#include "support/catch.hpp"
#include "weft/gpu/devices.hpp"
#include "weft/ops/conv.hpp"
#include "weft/ops/interpolate.hpp"
#include "weft/ops/pool.hpp"

namespace weft::gpu_windows_test {

using namespace layer_checks;

constexpr Device gpu = Device::cuda();

template <class T>
void check_windows(double tolerance) {
  using X = DynTensor<T>;
  using In = const Inputs<T>&;
  const Function<T> functions[] = {[](In x) -> X { return avg_pool2d(x[0], 3, {.stride = 2, .padding = 1}); },
                                   [](In x) -> X { return adaptive_avg_pool2d(x[0], 1); },
                                   [](In x) -> X { return max_pool2d(x[0], 2, {.dilation = 2, .ceil_mode = true}); },
                                   [](In x) -> X {
                                     return interpolate(x[0], {.size = {17, 29}, .mode = Interpolation::bicubic});
                                   }};
  for (const Function<T> f : functions) CHECK(agrees(f, {{3, 5, 23, 19}}, tolerance));
}

TEST_CASE("pools and interpolation on a GPU agree with the CPU over many blocks, in 16 bits too", "[gpu]") {
  check_windows<float>(1e-5);
  check_windows<bf16>(0x1p-7);
}

TEST_CASE("a max pool on a GPU that keeps no positions ignores its padding and passes NaN on", "[gpu]") {
  const auto x = tensor<float>({-3, -2, std::numeric_limits<float>::quiet_NaN(), 1, -7, -5}, {1, 1, 6});
  const auto y = max_pool1d(to(x, gpu), 2, {.padding = 1}).to_vector();
  CHECK(test::Values{y[0], y[2], y[3]} == test::Values{-3, 1, -5});
  CHECK(std::isnan(y[1]));
}

TEST_CASE("the maximum of a window of -infinity is -infinity on a GPU", "[gpu]") {
  const float least = -std::numeric_limits<float>::infinity();
  CHECK(max_pool1d(to(full({1, 1, 2}, least), gpu), 2).item() == least);
}

TEST_CASE("an empty pool on a GPU has a gradient of zero", "[gpu]") {
  const Function<float> none = [](const Inputs<float>& x) { return adaptive_avg_pool2d(x[0], {0, 2}); };
  CHECK(agrees(none, {{2, 3, 4, 4}}, 0));
}

TEST_CASE("interpolation, pools and convolutions never wait for the GPU", "[gpu]") {
  const auto x = to(ones({1, 2, 4, 4}), gpu).requires_grad_(), weight = to(ones({2, 2, 3, 3}), gpu);
  const auto step = [&] {
    const auto y = max_pool2d(avg_pool2d(conv2d(interpolate(x, {.scale_factor = 2}), weight), 2), 2);
    y.backward(y.detach());
  };
  step();
  const auto before = gpu_waits();
  step();
  CHECK(gpu_waits() == before);
}

}  // namespace weft::gpu_windows_test
