#include <cmath>
#include <cstdint>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::composite_test {
using namespace test;

TEST_CASE("writing to a diagonal writes to its matrix") {
  const auto x = zeros({2, 3});
  diagonal(x, 1).fill_(1);
  CHECK(values(x) == Values{0, 1, 0, 0, 0, 1});
  CHECK(diagonal(x, INT64_MIN).numel() == 0);
}

TEST_CASE("one count repeats every position") {
  CHECK(values(repeat_interleave(arange(2), tensor<i64>(2), 0)) == Values{0, 0, 1, 1});
}

TEST_CASE("addmm with a beta of 0 ignores NaN") {
  CHECK(addmm(full({1}, std::nanf("")), ones({1, 2}), ones({2, 1}), {.beta = 0}).item() == 2);
}

TEST_CASE("diagonals, patches, searches and distances name the argument that does not fit") {
  const auto x = ones({2, 3}), image = ones({1, 2, 2});
  CHECK(fails_naming("two different ones", [&] { diagonal(x, 0, 1, -1); }));
  CHECK(fails_naming("'offset'", [&] { diag_embed(x, INT64_MIN); }));
  CHECK(fails_naming("'counts' holds -1", [&] { repeat_interleave(x, tensor<i64>({1, -1}), 0); }));
  CHECK(fails_naming("'counts' holds", [&] { repeat_interleave(x, full<i64>({2}, INT64_MAX), 0); }));
  CHECK(fails_naming("'counts' has shape [2], expected [3]", [&] { repeat_interleave(x, arange(2), 1); }));
  CHECK(fails_naming("take_along_dim: 'index'", [&] { take_along_dim(x, arange(2), 1); }));
  CHECK(fails_naming("that the kernel spans", [&] { unfold(image, 3); }));
  CHECK(fails_naming("'stride' is 0", [&] { unfold(image, 1, {.stride = 0}); }));
  CHECK(fails_naming("'values' has shape [3]", [&] { searchsorted(x, x[0]); }));
  CHECK(fails_naming("'boundaries'", [&] { bucketize(x, x); }));
  CHECK(fails_naming("equal last sizes", [&] { cdist(x, image); }));
  CHECK(fails_naming("'p' is -1", [&] { cdist(x, x, -1); }));
  CHECK(fails_naming("'order' is -1", [&] { diff(x, -1); }));
  CHECK(fails_naming("addmm", [&] { addmm(image, image[0], image[0]); }));
}

}  // namespace weft::composite_test
