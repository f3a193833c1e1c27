#include <limits>
#include <vector>

#include "gpu/against_cpu.hpp"
#include "support/catch.hpp"
#include "weft/ops/index.hpp"
#include "weft/ops/scan.hpp"
#include "weft/ops/searchsorted.hpp"
#include "weft/ops/sort.hpp"

namespace weft::gpu_ordering_test {

/// NaN equals NaN here.
void check_same(const auto& f, const auto&... operands) {
  CHECK(test::gpu_error([&](const auto&... tensors) { return test::values(f(tensors...)); }, operands...) == 0);
}

/// Many ties, among the extremes of T and numbers that differ in the last bit.
template <class T>
Tensor<T> awkward(const Shape& shape) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> choices = {Limits::lowest(), Limits::max(), T(0), T(1)};
  if constexpr (Floating<T>) {
    const T above_one(1 + Limits::epsilon());
    choices.insert(choices.end(), {T(-0.0), T(-1), above_one, T(-above_one), Limits::denorm_min(), Limits::infinity(),
                                   T(-Limits::infinity()), Limits::quiet_NaN(), T(-Limits::quiet_NaN())});
  }
  return tensor(choices)[randint(0, static_cast<Index>(choices.size()), shape)];
}

TEMPLATE_TEST_CASE("a GPU orders ties, extremes and NaN as the CPU does", "[gpu]", float, double, f16, i64, i32, bool) {
  manual_seed(1);
  for (const Shape& shape : {Shape{1, 900}, Shape{40, 37}, Shape{5, 0}, Shape{0, 5}}) {
    const auto x = awkward<TestType>(shape);
    for (const Index axis : {0, 1}) {
      check_same([=](const auto& a) { return argsort(a, axis); }, x);
      check_same([=](const auto& a) { return topk(a, a.size(axis) / 2, axis).indices; }, x);
      check_same([=](const auto& a) { return cummax(a, axis).indices; }, x);
      check_same([=](const auto& a) { return cummin(a, axis).indices; }, x);
    }
  }
}

TEMPLATE_TEST_CASE("running sums on a GPU are right along long lines and across many", "[gpu]", bf16, i64) {
  manual_seed(2);
  for (const Shape& shape :
       {Shape{1, 20000, 1}, Shape{3, 33, 5}, Shape{2, 35, 1024}, Shape{4, 32, 3}, Shape{2, 0, 3}}) {
    check_same([](const auto& a) { return cumsum(a, 1); }, cast<TestType>(randint(-9, 10, shape)));
  }
}

TEST_CASE("the gradient of a long running sum runs backwards on a GPU") {
  const auto gradient = [](const auto& upstream) {
    const auto x = zeros_like(upstream).requires_grad_();
    cumsum(x, 1).backward(upstream);
    return x.grad();
  };
  check_same(gradient, cast<float>(randint(-9, 10, {2, 700, 3})));
}

TEST_CASE("a long running product on a GPU keeps its zero or its infinity") {
  for (const float first : {0.0F, 1.0F, std::numeric_limits<float>::infinity()}) {
    const auto x = full({1000}, 1e30);
    x.data()[1] = first;
    check_same([](const auto& a) { return cumprod(a, 0); }, x);
  }
}

TEST_CASE("searchsorted on a GPU places ties and NaN as the CPU does") {
  manual_seed(3);
  const auto rows = sort(awkward<bf16>({3, 50})).values, wanted = awkward<bf16>({3, 70});
  for (const bool right : {false, true}) {
    const auto search = [=](const auto& a, const auto& b) { return searchsorted(a, b, {.right = right}); };
    check_same(search, rows, wanted);
    check_same(search, rows[1], wanted);
  }
}

}  // namespace weft::gpu_ordering_test
