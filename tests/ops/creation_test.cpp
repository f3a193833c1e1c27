#include <algorithm>
#include <cmath>
#include <numbers>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::creation_test {
using namespace test;

constexpr Index draws = 100000;

/// Whether `sample` passes the Kolmogorov-Smirnov test for `cdf` at the 0.1% level.
bool follows(Values sample, double (*cdf)(double)) {
  std::sort(sample.begin(), sample.end());
  const auto count = static_cast<double>(sample.size());
  double gap = 0;
  for (std::size_t k = 0; k < sample.size(); ++k)
    gap = std::max(gap, std::abs(cdf(sample[k]) - static_cast<double>(k) / count));
  return gap < 1.95 / std::sqrt(count);
}

/// The share of `sample` that equals each of 0, 1... count - 1.
Values shares(const Values& sample, int count) {
  Values result(count);
  for (const double value : sample)
    result.at(static_cast<std::size_t>(value)) += 1.0 / static_cast<double>(sample.size());
  return result;
}

TEST_CASE("ranges have PyTorch's ends and types", "[creation]") {
  static_assert(std::same_as<decltype(arange(3)), Tensor<i64>> &&
                std::same_as<decltype(arange(0, 1, 0.5)), Tensor<float>>);
  CHECK(values(arange(5, -2, -3)) == Values{5, 2, -1});
  CHECK(values(arange<double>(0, 1, 0.25)) == Values{0, 0.25, 0.5, 0.75});
  CHECK(arange(0).numel() == 0);
  CHECK(values(linspace<double>(0.1, 0.7, 2)) == Values{0.1, 0.7});
  CHECK(values(linspace<i64>(999, 0, 5)) == Values{999, 749, 499, 249, 0});
  CHECK(values(linspace(3, 9, 1)) == Values{3});
  CHECK(values(eye(2, 3)) == Values{1, 0, 0, 0, 1, 0});
  CHECK(fails_naming("'step' is 0", [] { return arange(0, 1, 0); }));
  CHECK(fails_naming("'step' is 5", [] { return arange(1, 0, 5); }));
  CHECK(fails_naming("weft::arange", [] { return arange(0.0, NAN); }));
}

TEST_CASE("the _like forms keep the layout", "[creation]") {
  const Tensor<double, channels_last> sevens = full_like(zeros<double, channels_last>({1, 2, 2}), 7);
  CHECK(sevens.strides() == Strides{4, 1, 2});
  CHECK(values(sevens) == Values(4, 7));
  CHECK(ones_like(transpose(sevens, 0, 1)).strides() == Strides{2, 2, 1});
}

TEMPLATE_TEST_CASE("rand and randn follow their distributions, without correlation", "[random]", float, double) {
  manual_seed(1);
  CHECK(follows(values(rand<TestType>({draws})), [](double x) { return x; }));
  const auto normal = randn<TestType>({draws});
  CHECK(follows(values(normal), [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }));
  for (const Index lag : {1, 16, 32, 64})
    CHECK(std::abs(mean(slice(normal, 0, lag) * slice(normal, 0, 0, -lag)).item()) < 0.012);
}

TEST_CASE("a 16-bit uniform number stays below its bound", "[random]") {
  const Values sample = values(rand<bf16>({draws}));
  CHECK(*std::max_element(sample.begin(), sample.end()) == 255.0 / 256);
}

TEST_CASE("a seed gives the same numbers in any layout and on any number of threads", "[random]") {
  const int usual = get_num_threads();
  Generator generator(7);
  set_num_threads(1);
  const Values want = values(randn({3, 100, 111}, generator));
  const Generator saved = generator;
  const Values next = values(randn({5}, generator));
  set_num_threads(3);
  manual_seed(7);
  CHECK(values(randn<float, channels_last>({3, 100, 111})) == want);
  generator = Generator(saved.seed(), saved.offset());
  CHECK(values(randn({5}, generator)) == next);
  CHECK(next != Values(want.begin(), want.begin() + 5));
  set_num_threads(usual);
}

TEST_CASE("integer draws are even", "[random]") {
  manual_seed(2);
  CHECK(near(shares(values(randint(-2, 3, {draws}) + 2), 5), Values(5, 0.2), 0.005));
  CHECK(near(shares(values(randperm(1000)), 1000), Values(1000, 0.001), 1e-12));
  Values orders;
  for (int k = 0; k < 12000; ++k) {
    const Values order = values(randperm(3));
    orders.push_back(2 * order[0] + (order[1] > order[2] ? 1 : 0));
  }
  CHECK(near(shares(orders, 6), Values(6, 1.0 / 6), 0.012));
  CHECK(fails_naming("'high' is 0", [] { return randint(0, {1}); }));
}

TEST_CASE("bernoulli and multinomial follow their weights", "[random]") {
  manual_seed(3);
  CHECK(near(values(mean(bernoulli(expand(tensor<float>({0, 0.3F, 1}), {draws, 3})), 0)), {0, 0.3, 1}, 0.005));
  const auto weights = tensor<double>({1, 0, 3, 4, 0});
  CHECK(near(shares(values(multinomial(weights, draws, true)), 5), {0.125, 0, 0.375, 0.5, 0}, 0.005));
  const auto pairs = multinomial(expand(weights, {draws, 5}), 2);
  CHECK(near(shares(values(select(pairs, 1, 0)), 5), {0.125, 0, 0.375, 0.5, 0}, 0.005));
  CHECK(near(shares(values(select(pairs, 1, 1)), 5),
             {0.375 / 5 + 0.5 / 4, 0, 0.125 * 3 / 7 + 0.5 * 3 / 4, 0.125 * 4 / 7 + 0.375 * 4 / 5, 0}, 0.005));
  CHECK(fails_naming("has 3 above 0, expected at least 4", [&] { return multinomial(weights, 4); }));
  CHECK(fails_naming("'weights' holds -1", [&] { return multinomial(-weights, 1); }));
  CHECK(fails_naming("no probability", [] { return bernoulli(full({1}, 2)); }));
}

TEST_CASE("dropout zeroes its share, scales the rest, and has derivatives to match", "[random]") {
  manual_seed(4);
  const auto x = ones<double, channels_last>({10, 100, 100}).requires_grad_();
  const Tensor<double, channels_last> y = dropout(x, 0.75);
  CHECK(near(shares(values(y), 5), {0.75, 0, 0, 0, 0.25}, 0.005));
  CHECK(values(grad(sum(y), x)) == values(y));
  CHECK(dropout(x, 0.75, false).is_same(x));
  CHECK(sum(dropout(x, 1)).item() == 0);
  CHECK(near(shares(values(mean(feature_dropout(x), 2)), 3), {0.5, 0, 0.5}, 0.05));
  CHECK(fails_naming("'p' is 1.5", [&] { return dropout(x, 1.5); }));

  const auto repeatable = [](const auto& t) { return manual_seed(5), dropout(t * t); };
  CHECK(gradgradcheck(repeatable, randn<double>({6}).requires_grad_(), {.check_forward_ad = true}));
}

TEST_CASE("from_blob takes the null pointer of an empty vector, and kernels never see it", "[creation]") {
  std::vector<float> none;
  const auto x = from_blob(none.data(), {3, 0});
  CHECK(x.data() != nullptr);
  CHECK(matmul(x, from_blob(none.data(), {0, 2})).to_vector() == std::vector<float>(6, 0));
}

}  // namespace weft::creation_test
