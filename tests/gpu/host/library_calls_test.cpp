#include "gpu/layer_checks.hpp"
#include "library_mock.hpp"
#include "support/catch.hpp"
#include "weft/ops/conv.hpp"
#include "weft/ops/pool.hpp"

// Which calls reach cuDNN, as its stand-in counts them.
namespace weft::library_calls_test {

using namespace layer_checks;
using detail::gpu::mock::libraries;

DynTensor<float> convolved(const Inputs<float>& x) { return conv1d(x[0], x[1], x[2], {.padding = same_padding}); }

TEST_CASE("cuDNN is asked for an algorithm once for each shape and setting", "[gpu]") {
  const OnDevice there(Device::cuda());
  const auto searches_in = [](Index length) {
    const Index before = libraries.algorithm_searches;
    conv1d(ones({1, 1, length}), ones({1, 1, 101}));
    return libraries.algorithm_searches - before;
  };
  CHECK(searches_in(103) == 1);
  CHECK(searches_in(104) == 1);
  CHECK(searches_in(103) == 0);
  const MathScope repeatable({.deterministic_convolution = true});
  CHECK(searches_in(103) == 1);
}

TEST_CASE("a batch too large for cuDNN goes in parts, and an image too large is refused", "[gpu]") {
  const auto before = libraries;
  libraries.max_elements = 50;
  CHECK(agrees<float>(convolved, {{6, 3, 5}, {2, 3, 2}, {2}}, 1e-5));
  CHECK(libraries.convolutions - before.convolutions == 2 * 3 * 3);  // layouts, passes, parts
  CHECK(test::fails_naming("expected at most 50 elements", [] {
    agrees<float>(convolved, {{1, 3, 20}, {2, 3, 2}, {2}}, 1e-5);
  }));
  libraries.max_elements = before.max_elements;
}

TEST_CASE("regular means run on cuDNN, and other pools do not", "[gpu]") {
  const auto x = to(ones({1, 2, 6, 6}), Device::cuda());
  const Index before = libraries.pools;
  avg_pool2d(x, 3, {.padding = 1});
  adaptive_avg_pool2d(x, 2);
  CHECK(libraries.pools == before + 2);
  max_pool2d(x, 2);
  avg_pool2d(x, 2, {.divisor_override = 3});
  adaptive_avg_pool2d(x, 4);
  CHECK(libraries.pools == before + 2);
}

}  // namespace weft::library_calls_test
