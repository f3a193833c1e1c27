#include <cmath>
#include <type_traits>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/float8/float8.hpp"
#include "weft/nn/linear.hpp"
#include "weft/nn/load_state_dict.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/random.hpp"
#include "weft/optim/sgd.hpp"

namespace weft::float8_wrapper_test {
using namespace test;

using Small = Params<float, wrapper<Float8<e4m3>>>;

TEST_CASE("zeros, empty tensors, views and values that are not finite have a defined scale") {
  CHECK(values(to_float8<e4m3>(zeros({3}))) == Values{0, 0, 0});
  CHECK(dequantize(to_float8<e4m3>(zeros({0, 3}))).shape() == Shape{0, 3});
  CHECK(values(to_float8<e4m3>(transpose(tensor<float>({1, 2, 4, -8}, {2, 2}), 0, 1))) == Values{1, 4, 2, -8});
  for (const float bad : {NAN, INFINITY}) {
    for (const double value : values(to_float8<e5m2>(tensor<float>({1, bad}, {2})))) CHECK(std::isnan(value));
  }
}

TEST_CASE("a scale of your own saturates, and must be a positive number") {
  CHECK(values(to_float8<e5m2>(tensor<float>({0.3F, -1e9F, INFINITY}, {3}), 2)) == Values{0.3125, -28672, 28672});
  CHECK(fails_naming("'scale' is 0", [] { to_float8<e4m3>(ones({1}), 0); }));
  CHECK(fails_naming("'scale' is nan", [] { from_float8_codes<e4m3>(zeros<u8>({1}), NAN); }));
}

TEST_CASE("stored codes load only into their own format") {
  const nn::Linear<Params<float, wrapper<Float8<e4m3>>>> source(4, 3), twin(4, 3);
  const nn::Linear<Params<float, wrapper<Float8<e5m2>>>> other(4, 3);
  load_state_dict(twin, state_dict(source));
  CHECK(twin.weight.to_vector() == source.weight.to_vector());
  CHECK_THROWS_AS(load_state_dict(other, state_dict(source)), Error);
}

TEST_CASE("a cast keeps the wrapper and its codes, other ops see the values, and gradients pass straight through") {
  const auto x = tensor<float>({1, 2.1F, -4}, {3}).requires_grad_();
  const auto small = to_float8<e4m3>(x);
  const auto narrow = cast<bf16>(small);
  static_assert(std::is_same_v<decltype(narrow), const Tensor<bf16, wrapper<Float8<e4m3>>>>);
  CHECK(values(unwrap(narrow).codes()) == values(unwrap(small).codes()));
  cast<bf16>(small.detach()).copy_(to_float8<e4m3>(ones<bf16>({3})));  // which leaves `small` alone
  CHECK(values(dequantize(narrow)) == Values{1, bf16(240 / 112.0), -4});
  const Tensor<float> sum = small + x;
  CHECK(near(values(sum), {2, 2.1 + 240 / 112.0, -8}));
  sum.backward(ones({3}));
  CHECK(values(x.grad()) == Values{2, 2, 2});
}

TEST_CASE("a Linear's weight takes a quarter of the bytes, also while it runs, and its bias stays exact") {
  constexpr std::size_t side = 1024, slack = side * side / 16;
  const int threads = get_num_threads();
  set_num_threads(2);
  const auto x = randn({2, side}).requires_grad_();
  const std::size_t before = memory_stats().live_bytes;
  manual_seed(1);
  const nn::Linear<Small> layer(side, side);
  CHECK(memory_stats().live_bytes - before < side * side + slack);
  reset_peak_memory();
  const auto y = layer(x);
  CHECK(memory_stats().peak_bytes - before < side * side + 2 * slack);
  set_num_threads(threads);
  manual_seed(1);
  const nn::Linear<float> plain(side, side);
  CHECK(values(layer.bias) == values(plain.bias));
  CHECK(near(values(y), values(plain(x)), 0.06));
}

TEST_CASE("linear with a stored weight gives what the dequantised weight gives, and its gradients") {
  const auto [rows, inputs, outputs] =
      GENERATE(table<Index, Index, Index>({{1, 37, 21}, {7, 130, 67}, {1100, 5, 3}, {0, 4, 3}, {3, 0, 2}, {3, 4, 0}}));
  manual_seed(2);
  const auto x = randn({inputs, rows}).requires_grad_(), bias = randn({outputs}).requires_grad_();
  const auto weight = to_float8<e4m3>(randn({outputs, inputs})).requires_grad_();
  const auto plain = dequantize(weight.detach()).requires_grad_();
  const auto got = linear(transpose(x, 0, 1), weight, bias), want = linear(transpose(x, 0, 1), plain, bias);
  CHECK((got.shape() == want.shape() && near(values(got), values(want), 1e-5)));
  const auto upstream = randn(got.shape());
  want.backward(upstream);
  const Values dx = values(x.grad()), dbias = values(bias.grad());
  x.zero_grad();
  bias.zero_grad();
  got.backward(upstream);
  CHECK((values(x.grad()) == dx && values(bias.grad()) == dbias && values(weight.grad()) == values(plain.grad())));
}

TEST_CASE("a stored weight may be a vector, or of bf16, and the input may be stored too") {
  manual_seed(3);
  const auto x = to_float8<e4m3>(randn({2, 3, 9})), vector = to_float8<e4m3>(randn({9}));
  CHECK(linear(x, vector).shape() == Shape{2, 3});
  CHECK(near(values(linear(x, vector)), values(linear(dequantize(x), dequantize(vector))), 1e-5));
  const auto narrow = cast<bf16>(dequantize(x));
  const auto weight = to_float8<e5m2>(cast<bf16>(randn({20, 9})));
  CHECK(near(values(linear(narrow, weight)), values(linear(narrow, dequantize(weight))), 1e-2));
}

TEST_CASE("scaling and a stored linear give the same bits on any number of threads") {
  const int threads = get_num_threads();
  const auto result = [](int count) {
    set_num_threads(count);
    manual_seed(4);
    const auto weight = to_float8<e4m3>(randn({301, 703}));
    return values(linear(randn({9, 703}), weight));
  };
  CHECK(result(1) == result(3));
  set_num_threads(threads);
}

TEST_CASE("a step rounds the stored weight again, and a graph that saved the old one notices") {
  const nn::Linear<Small> layer(2, 1);
  nn::init::constant_(layer.weight, 1);
  nn::init::constant_(layer.bias, 1);
  const auto x = tensor<float>({1, -2}, {1, 2}).requires_grad_();
  layer(x).backward(ones({1, 1}));
  const auto stale = layer(x);
  optim::SGD(layer, {.lr = 0.5}).step();
  CHECK((values(layer.weight) == Values{0.5, 2} && values(layer.bias) == Values{0.5}));
  CHECK(fails_naming("changed in place", [&] { stale.backward(ones({1, 1})); }));
}

TEST_CASE("a stored Linear can be built on the meta device") {
  const std::size_t before = memory_stats().live_bytes;
  const OnDevice scope(Device::meta());
  const nn::Linear<Small> layer(64, 32);
  CHECK((layer.weight.device().is_meta() && memory_stats().live_bytes == before));
  CHECK(dequantize(layer.weight).shape() == Shape{32, 64});
}

}  // namespace weft::float8_wrapper_test
