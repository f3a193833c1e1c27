#include <string_view>
#include <type_traits>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/subclasses.hpp"
#include "weft/weft.hpp"

namespace weft::image_layers_test {
using namespace test;

TEST_CASE("a padding mode is pad and then a convolution, with same_padding's odd position at the end") {
  manual_seed(3);
  const auto x = to_layout<channels_last>(randn({2, 3, 5, 6})).requires_grad_();
  for (const PadMode mode : {PadMode::constant, PadMode::reflect, PadMode::replicate, PadMode::circular}) {
    const auto check = [&](const nn::Conv2d<>& conv, const Shape& padding) {
      const Tensor<float, channels_last> got = conv(x);
      const auto want = conv2d(pad(x, padding, {mode}), conv.weight, conv.bias, {.dilation = conv.options.dilation});
      REQUIRE(got.shape() == want.shape());
      CHECK(near(values(got), values(want), 1e-5));
      CHECK(near(values(grad(sum(got), x)), values(grad(sum(want), x)), 1e-5));
      CHECK(near(values(conv(x[1])), values(want[1]), 1e-5));
      CHECK(near(values(conv(to_layout<wrapper<Pair>>(x))), values(want), 1e-5));
    };
    check({3, 4, 3, {.padding = {2, 0}, .padding_mode = mode}}, {0, 0, 2, 2});
    check({3, 4, 2, {.padding = same_padding, .dilation = {3, 1}, .padding_mode = mode}}, {0, 1, 1, 2});
  }
}

struct Convolves : Pair {
  static constexpr std::string_view name = "Convolves";

  template <Op O>
  requires(!OpNamed<O, "index_select">) static auto rule(const O& op, const auto&... operands) {
    return on_each_part<Convolves>(op, operands...);
  }
};

TEST_CASE("a subclass needs a rule for index_select only with a padding mode") {
  const auto x = to_layout<wrapper<Convolves>>(ones({1, 1, 4}));
  CHECK(nn::Conv1d<>{1, 1, 3, {.padding = 1}}(x).shape() == x.shape());
  const nn::Conv1d<> circular{1, 1, 3, {.padding = 1, .padding_mode = PadMode::circular}};
  CHECK(fails_naming("needs a rule for index_select", [&] { circular(x); }));
}

TEST_CASE("padding that cannot be made is refused") {
  CHECK(fails_naming("expected 1 with same_padding", [] {
    nn::Conv1d<>{1, 1, 3, {.stride = 2, .padding = same_padding}};
  }));
  const auto x = ones({1, 1, 2});
  CHECK(fails_naming("expected 1 with same_padding", [&] { conv1d(x, x, {.stride = 2, .padding = same_padding}); }));
  const nn::Conv1d<> wide{1, 1, 3, {.padding = 2, .padding_mode = PadMode::reflect}};
  CHECK(fails_naming("expected at most 1", [&] { wide(x); }));
  CHECK(fails_naming("Conv1d: 'x' has shape [2]", [&] { wide(x[0][0]); }));
}

TEST_CASE("InstanceNorm takes a sample without the batch axis") {
  manual_seed(4);
  const nn::InstanceNorm2d<> alone{3, {.track_running_stats = true}}, batched{3, {.track_running_stats = true}};
  const auto x = to_layout<channels_last>(randn({3, 4, 5}));
  const Tensor<float, channels_last> y = alone(x);
  CHECK(y.shape() == x.shape());
  CHECK(near(values(y), values(batched(reshape(x, {1, 3, 4, 5})))));
  CHECK(near(values(alone.running_var), values(batched.running_var)));
  CHECK(near(values(alone(to_layout<wrapper<Pair>>(x))), values(y)));
  CHECK(fails_naming("without the batch", [&] { alone(x[0]); }));
}

TEST_CASE("PixelShuffle spreads channels over pixels, and PixelUnshuffle gathers them") {
  const auto x = reshape(arange(8), {1, 4, 1, 2}), y = nn::PixelShuffle{2}(x);
  CHECK(values(y) == Values{0, 2, 1, 3, 4, 6, 5, 7});
  CHECK(equal(nn::PixelUnshuffle{2}(y), x));
  CHECK(fails_naming("channels that 9 divides", [&] { nn::PixelShuffle{3}(x); }));
  CHECK(fails_naming("a width that 2 divides", [&] { nn::PixelUnshuffle{2}(x); }));
  CHECK(fails_naming("'factor' is 0", [&] { nn::PixelShuffle{0}(x); }));
}

}  // namespace weft::image_layers_test
