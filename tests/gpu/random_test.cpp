#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <weft/weft.hpp>

#include "support/catch.hpp"
#include "support/on_both_devices.hpp"

namespace weft::test::gpu_random {

/// How `make()` on a GPU differs from the same on the CPU, from one state of the generator.
std::string difference(const auto& make, double tolerance = 0) {
  const Generator start(0x123456789ABCDEF, 0xFFFFFFF7);
  default_generator() = start;
  const auto want = make();
  const Generator after = default_generator();
  default_generator() = start;
  const OnDevice there(Device::cuda());
  auto got = want;
  if (waits_in([&] { got = make(); }) != 0) return "the host waited";
  return default_generator() == after ? difference_from_cpu(got, want, tolerance) : "the generator is elsewhere";
}

TEMPLATE_TEST_CASE("a seed gives the same real numbers on a GPU", "[gpu][random]", float, double, bf16, f16) {
  const double rounding = 4 * std::numeric_limits<TestType>::epsilon();
  for (const Index count : {0, 1, 17, 33, 64, 1001}) {
    CAPTURE(count);
    CHECK(difference([&] { return rand<TestType>({count}); }) == "none");
    CHECK(difference([&] { return uniform_(empty<TestType>({count}), -3, 5); }, rounding) == "none");
    CHECK(difference([&] { return normal_(empty<TestType>({count}), 1, 0.5); }, rounding) == "none");
  }
  CHECK(difference([] { return rand<TestType, channels_last>({2, 3, 4, 5}); }) == "none");
}

TEST_CASE("a seed gives the same integers, masks and permutations on a GPU", "[gpu][random]") {
  for (const Index count : {0, 1, 2, 31, 65, 5000}) {
    CAPTURE(count);
    CHECK(difference([&] { return randint(INT64_MIN, INT64_MAX, {count}); }) == "none");
    CHECK(difference([&] { return randint<bf16>(-9, 9, {count}); }) == "none");
    CHECK(difference([&] { return bernoulli_(empty<bool>({count}), 0.3); }) == "none");
    CHECK(difference([&] { return bernoulli_(empty<f16>({count}), 1); }) == "none");
    CHECK(difference([&] { return bernoulli(linspace(0, 1, count)); }) == "none");
    CHECK(difference([&] { return randperm<i32>(count); }) == "none");
  }
}

TEST_CASE("dropout drops the same elements on a GPU, forward and backward", "[gpu][random]") {
  const auto gradient = [](Device device) {
    manual_seed(3);
    const auto x = to(rand<float, channels_last>({2, 5, 3, 7}), device).requires_grad_();
    feature_dropout(dropout(x, 0.25)).backward(ones_like(x));
    return x.grad();
  };
  CHECK(difference_from_cpu(gradient(Device::cuda()), gradient(Device::cpu())) == "none");
}

TEST_CASE("multinomial picks the same categories on a GPU", "[gpu][random]") {
  for (const Index categories : {1, 6, 700}) {
    for (const bool replacement : {false, true}) {
      CAPTURE(categories, replacement);
      const auto pick = [&] {
        const auto weights = where((arange(categories) & 1) == 0, rand({3, categories}) + 0.01, 0);
        return multinomial(weights, replacement ? 300 : (categories + 1) / 2, replacement);
      };
      CHECK(difference(pick) == "none");
    }
  }
}

TEST_CASE("bad weights and probabilities on a GPU throw from the next synchronisation", "[gpu][random]") {
  const OnDevice there(Device::cuda());
  const auto picks = [](const Tensor<float>& weights, bool again) {
    return multinomial(weights, 2, again).to_vector();
  };
  CHECK(fails_naming("row 1 of 'weights' is not", [&] { picks(tensor({{1, 1}, {1, NAN}}), true); }));
  CHECK(fails_naming("too few above 0, expected at least 2", [&] { picks(tensor({0, 1, 0}), false); }));
  CHECK(fails_naming("too few above 0, expected at least 1", [&] { picks(zeros({3}), true); }));
  CHECK(fails_naming("expected at least 2 in a row", [&] { picks(ones({1}), false); }));
  CHECK(fails_naming("bernoulli: 'p' holds", [] { bernoulli(tensor({0.5, 1.5})).to_vector(); }));
}

TEST_CASE("ranges and constants are made on a GPU as on the CPU", "[gpu][creation]") {
  CHECK(difference([] { return arange(0); }) == "none");
  CHECK(difference([] { return arange(INT64_MIN, INT64_MAX, INT64_MAX); }) == "none");
  CHECK(difference([] { return arange<u8>(255, 0, -7); }) == "none");
  CHECK(difference([] { return arange(-1.5, 300, 0.25); }) == "none");
  CHECK(difference([] { return linspace<double>(0.1, 0.7, 9); }, 1e-15) == "none");
  CHECK(difference([] { return linspace<bf16>(-1, 1, 5); }) == "none");
  CHECK(difference([] { return eye<f16>(3, 5); }) == "none");
  CHECK(difference([] { return eye<bool>(4, 0); }) == "none");
  CHECK(difference([] { return tril(tensor<i32>({{1, 2, 3}, {4, 5, 6}})); }) == "none");
}

}  // namespace weft::test::gpu_random
