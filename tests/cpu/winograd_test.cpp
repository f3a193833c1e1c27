#include <cmath>
#include <limits>
#include <weft/weft.hpp>

#include "cpu/conv_passes.hpp"

namespace weft::winograd_test {

using namespace test::conv_passes;
using test::KernelData;

// A tenth of the documented bound.
constexpr double allowance = 1e-5;

bool takes_method(const ConvShape& shape) {
  return winograd::suits<float>(shape, false, false) && winograd::suits<float>(shape, true, false);
}

ConvShape random_shape(KernelData& data, Index stride) {
  const auto axis = [&] {
    const Index padding = data.pick({0, 1, 1, 2, static_cast<int>(stride) + 1});
    return axis_of(stride * data.pick({4, 7, 8, 10, 15}) + data.pick({0, 1}), stride + 2, stride, padding);
  };
  for (;;) {
    const ConvShape shape{
        data.pick({1, 2, 3}), data.pick({16, 19, 30, 32, 47}), data.pick({16, 21, 48, 70}), 1, {{}, axis(), axis()}};
    if (takes_method(shape)) return shape;
  }
}

TEMPLATE_TEST_CASE("Winograd's passes match plain f64 loops, in every mix of layouts", "[conv][winograd]", f32, bf16,
                   f16) {
  KernelData data(static_cast<int>(dtype_of<TestType>));
  const Index stride = GENERATE(1, 2);
  for (int trial = 0; trial < (std::same_as<TestType, f32> ? 24 : 8); ++trial) {
    CAPTURE(stride, trial);
    Passes<TestType> passes(random_shape(data, stride), trial % 8, std::same_as<TestType, f32> && trial % 3 == 2);
    passes.run();
    passes.check_against_plain_loops(allowance);
  }
}

TEST_CASE("Winograd's passes give the same bits on any number of threads, across their blocks", "[conv][winograd]") {
  const ConvAxis small = axis_of(7, 3, 1, 1), halving = axis_of(14, 4, 2, 1);
  const ConvShape shapes[] = {{2, 270, 140, 1, {{}, small, axis_of(8, 3, 1, 1)}},  // one box, and several blocks
                              {2, 17, 20, 1, {{}, axis_of(60, 3, 1, 1), axis_of(62, 3)}},        // chunks
                              {1, 16, 16, 1, {{}, axis_of(4, 3, 1, 1), axis_of(700, 3, 1, 1)}},  // boxes within a row
                              {6, 78, 136, 1, {{}, halving, halving}},
                              {2, 16, 32, 1, {{}, axis_of(117, 4, 2), axis_of(113, 4, 2, 2)}}};
  for (const ConvShape& shape : shapes) {
    for (const int layouts : {0, 7}) {
      CAPTURE(&shape - shapes, layouts);
      REQUIRE(takes_method(shape));
      Passes<f32> passes(shape, layouts, false);
      CHECK(test::same_bits_on_any_threads([&] { return passes.run(); }));
      passes.check_against_plain_loops(allowance);
    }
  }
}

TEST_CASE("Winograd's method stays within 1e-4 of f64 on inputs far from zero", "[conv][winograd]") {
  manual_seed(1);
  const auto x = rand({2, 256, 16, 16}) + 10, weight = randn({64, 256, 3, 3});
  const auto exact = conv2d(cast<f64>(x), cast<f64>(weight), {.padding = 1});
  CHECK(max(abs(cast<f64>(conv2d(x, weight, {.padding = 1})) - exact)).item() < 1e-4 * max(abs(exact)).item());
}

TEST_CASE("without Winograd's method a NaN spoils only the outputs that read it", "[conv][winograd]") {
  auto x = ones({1, 32, 16, 16});
  x.data()[5 * 16 + 5] = std::numeric_limits<float>::quiet_NaN();
  const auto spoiled = [&] { return sum(cast<f32>(isnan(conv2d(x, ones({32, 32, 3, 3}), {.padding = 1})))).item(); };
  CHECK(spoiled() > 32 * 9);
  const PlainSums plain;
  CHECK_FALSE(cpu_math().winograd);
  CHECK(spoiled() == 32 * 9);
}

TEST_CASE("a compiled chain after Winograd's method sees each output once", "[conv][winograd]") {
  manual_seed(2);
  const auto x = randn<float, channels_last>({4, 48, 14, 14});
  const auto same = randn({40, 48, 3, 3}), doubling = randn({48, 40, 4, 4}), bias = randn({40});
  const auto both = [](const auto& x, const auto& same, const auto& doubling, const auto& bias) {
    return std::pair(relu(conv2d(x, same, bias, {.padding = 1})) + 1,
                     relu(conv_transpose2d(x, doubling, bias, {.stride = 2, .padding = 1})) + 1);
  };
  const auto got = compile(both)(x, same, doubling, bias);
  const auto exact = both(cast<f64>(x), cast<f64>(same), cast<f64>(doubling), cast<f64>(bias));
  CHECK(max(abs(cast<f64>(got.first) - exact.first)).item() < 1e-3);
  CHECK(max(abs(cast<f64>(got.second) - exact.second)).item() < 1e-3);
}

}  // namespace weft::winograd_test
