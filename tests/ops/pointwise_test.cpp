#include <cmath>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

// What the op table leaves out: the 16-bit types, and the in-place forms.
namespace weft::pointwise_test {
using namespace test;

TEMPLATE_TEST_CASE("16-bit tensors are computed in float and rounded once", "[pointwise]", bf16, f16) {
  manual_seed(1);
  const auto x = randn<TestType>({3, 37}).requires_grad_();
  const auto wide = cast<float>(x.detach()).requires_grad_();
  const auto rounded = [](const auto& result) { return values(cast<TestType>(result)); };
  CHECK(values(x * 1.001) == rounded(wide * 1.001));
  CHECK(values(silu(x)) == rounded(silu(wide)));
  CHECK(values(grad(sum(silu(x)), x)) == rounded(grad(sum(silu(wide)), wide)));
  CHECK(values(lerp(x * 1024, zeros_like(x), 0.999)) == rounded(lerp(wide * 1024, zeros_like(wide), 0.999)));
  CHECK(static_cast<float>((70000 / full<TestType>({}, 100)).item()) == 700);
  CHECK(values(sum(x, 1)) == rounded(sum(wide, 1)));
  CHECK(static_cast<float>(mean(full<TestType>({100000}, 1000)).item()) == 1000);
}

TEST_CASE("a large operand that broadcasts is read right in the other layout", "[pointwise]") {
  const auto image = to_layout<channels_last>(randn({8, 19, 11, 13}));
  const auto pattern = randn({19, 1, 13});
  const auto keep = randn({19, 11, 13}) > 0;
  const Values got = values(where(keep, image + pattern, 0)), x = values(image), p = values(pattern), k = values(keep);
  Values want(x.size());
  for (std::size_t at = 0; at < x.size(); ++at) {
    const std::size_t within = at % k.size();
    if (k[within] != 0) want[at] = static_cast<float>(x[at] + p[within / 143 * 13 + within % 13]);
  }
  CHECK((got == want));
}

TEST_CASE("in-place forms give what their ops give", "[pointwise]") {
  const auto x = tensor<double>({0.5, 1.25, 3}), y = tensor<double>({2, -1, 4});
  CHECK(values(sqrt_(clone(x))) == values(sqrt(x)));
  CHECK(values(exp_(neg_(clone(x)))) == values(exp(-x)));
  CHECK(values(relu_(clone(y))) == Values{2, 0, 4});
  CHECK(values(pow_(clone(x), 2)) == Values{0.25, 1.5625, 9});
  CHECK(values(clamp_(clone(x), 1, 2)) == Values{1, 1.25, 2});
  CHECK(values(lerp_(clone(x), y, 0.5)) == Values{1.25, 0.125, 3.5});
  CHECK(values(addcmul_(clone(x), y, y, 2)) == Values{8.5, 3.25, 35});
  CHECK(values(addcdiv_(clone(x), x, y, 2)) == Values{1, -1.25, 4.5});
  const auto mask = x > 1;
  mask &= y > 0;
  CHECK(values(!mask) == Values{1, 1, 0});
  CHECK(values(masked_fill_(clone(x), y > 0, 7)) == Values{7, 1.25, 7});
}

TEST_CASE("each in-place function writes its own function", "[pointwise]") {
  const auto x = tensor<double>({-1.5, 0.25, 2.5});
  const auto each = [](auto f) { return Values{f(-1.5), f(0.25), f(2.5)}; };
  const auto logistic = [](double v) { return 1 / (1 + std::exp(-v)); };
  CHECK(values(abs_(clone(x))) == Values{1.5, 0.25, 2.5});
  CHECK(values(square_(clone(x))) == Values{2.25, 0.0625, 6.25});
  CHECK(values(floor_(clone(x))) == Values{-2, 0, 2});
  CHECK(values(ceil_(clone(x))) == Values{-1, 1, 3});
  CHECK(values(round_(x + 0.125)) == Values{-1, 0, 3});
  CHECK(values(clamp_min_(clone(x), 0)) == Values{0, 0.25, 2.5});
  CHECK(values(clamp_max_(clone(x), 0)) == Values{-1.5, 0, 0});
  CHECK(values(leaky_relu_(clone(x), 0.5)) == Values{-0.75, 0.25, 2.5});
  CHECK(near(values(elu_(clone(x), 2)), {2 * std::expm1(-1.5), 0.25, 2.5}));
  CHECK(near(values(rsqrt_(x + 2)), each([](double v) { return 1 / std::sqrt(v + 2); })));
  CHECK(near(values(sin_(clone(x))), each([](double v) { return std::sin(v); })));
  CHECK(near(values(cos_(clone(x))), each([](double v) { return std::cos(v); })));
  CHECK(near(values(tanh_(clone(x))), each([](double v) { return std::tanh(v); })));
  CHECK(near(values(sigmoid_(clone(x))), each(logistic)));
  CHECK(near(values(silu_(clone(x))), each([&](double v) { return v * logistic(v); })));
  CHECK(near(values(gelu_(clone(x))), each([](double v) { return v * std::erfc(-v / std::sqrt(2.0)) / 2; })));

  const auto ids = tensor<i64>({2, 0, 2});
  CHECK(values(scatter_add_(clone(x), 0, ids, x)) == Values{-1.25, 0.25, 3.5});
  CHECK(values(index_add_(clone(x), 0, ids, x)) == Values{-1.25, 0.25, 3.5});
  CHECK(values(randint_like(x, 7, 8)) == Values{7, 7, 7});
}

TEST_CASE("variance survives a large mean", "[pointwise]") {
  CHECK(near(values(var(arange<float>(10000, 10004))), {5.0 / 3}));
}

TEST_CASE("equal and allclose compare values, not layouts", "[pointwise]") {
  const auto x = randn<double>({2, 3, 4});
  CHECK(equal(x, to_layout<channels_last>(x)));
  CHECK(!equal(x, x[0]));
  CHECK(!equal(x, x * (1 + 1e-9)));
  CHECK(allclose(x, x * (1 + 1e-9)));
  CHECK(!allclose(x, x * 1.01));
}

}  // namespace weft::pointwise_test
