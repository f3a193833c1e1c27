#include "cpu/conv_passes.hpp"

namespace weft::conv_kernel_test {

using namespace test::conv_passes;
using test::KernelData;

ConvShape random_shape(KernelData& data) {
  const Index groups = data.pick({1, 1, 1, 2, 3});
  ConvShape shape{data.pick({0, 1, 1, 2, 2, 3}),
                  groups * data.pick({0, 1, 2, 3, 5, 16, 19, 33}),
                  groups * data.pick({1, 2, 4, 7, 16, 20, 48, 70}),
                  groups,
                  {}};
  if (data.pick({0, 0, 0, 0, 1}) == 1) shape.in_channels = shape.out_channels = shape.groups = data.pick({3, 16, 70});
  const int rank = data.pick({1, 2, 2, 3});
  for (int at = 3 - rank; at < 3; ++at) {
    const Index kernel = data.pick({1, 2, 3, rank == 3 ? 2 : 4}), dilation = data.pick({1, 1, 2, 3});
    const Index padding = data.pick({0, 1, 1, rank == 3 ? 0 : 4});
    const Index least = detail::larger(dilation * (kernel - 1) + 1 - 2 * padding, 1);
    shape.axes[at] =
        axis_of(least + data.pick({0, 1, 2, 24 / rank / rank}), kernel, data.pick({1, 1, 2, 3}), padding, dilation);
  }
  return shape;
}

TEMPLATE_TEST_CASE("the convolution passes match plain loops at awkward sizes, in every mix of layouts", "[conv]", f32,
                   f64, bf16, f16) {
  KernelData data(static_cast<int>(dtype_of<TestType>));
  const PlainSums plain;
  const bool rounded = GENERATE(false, true);
  if (rounded && !std::same_as<TestType, f32> && !std::same_as<TestType, bf16>) return;
  for (int trial = 0; trial < 240; ++trial) {
    CAPTURE(trial, rounded);
    Passes<TestType> passes(random_shape(data), trial % 8, rounded);
    passes.run();
    passes.check_against_plain_loops();
  }
}

TEST_CASE("the convolution passes give the same bits on any number of threads, across their blocks", "[conv]") {
  const ConvAxis same = axis_of(13, 3, 1, 1), halving = axis_of(30, 4, 2, 1);
  const ConvShape shapes[] = {{5, 17, 20, 1, {{}, same, same}},
                              {1, 150, 70, 1, {{}, axis_of(4, 3, 1, 1), axis_of(5, 3, 1, 1)}},
                              {3, 151, 33, 1, {{}, axis_of(5, 5, 1, 2), axis_of(4, 5, 1, 2)}},
                              {3, 4, 6, 1, {{}, axis_of(70, 3), axis_of(80, 3)}},
                              {4, 3, 18, 1, {{}, halving, halving}},
                              {6, 40, 2, 1, {{}, same, same}},
                              {6, 80, 80, 80, {{}, same, same}},
                              {2, 36, 6, 3, {{}, {}, axis_of(3000, 3, 2, 5, 4)}},
                              {1, 6, 8, 2, {axis_of(9, 2, 2), same, halving}},
                              {1, 1, 1, 1, {{}, axis_of(2, 1, 1, 3), axis_of(40000, 2, 3)}}};
  const PlainSums plain;
  const bool rounded = GENERATE(false, true);
  for (const ConvShape& shape : shapes) {
    for (const int layouts : {0, 7}) {
      CAPTURE(&shape - shapes, layouts, rounded);
      Passes<f32> passes(shape, layouts, rounded);
      CHECK(test::same_bits_on_any_threads([&] { return passes.run(); }));
      passes.check_against_plain_loops();
    }
  }
}

}  // namespace weft::conv_kernel_test
