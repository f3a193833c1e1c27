#include <tuple>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/subclasses.hpp"
#include "weft/weft.hpp"

namespace weft::wrapper_test {
using namespace test;

using Paired = Tensor<double, wrapper<Pair>>;
using Fixed = Tensor<double, wrapper<FixedPoint>>;

static_assert(WrapperSubclass<Pair> && WrapperSubclass<NestedPair> && !WrapperSubclass<int>);
static_assert(!std::is_convertible_v<Paired, Tensor<double, strided>>);

Paired pair(std::initializer_list<double> a, std::initializer_list<double> b) {
  return wrap<Pair>(Pair::Parts<double>{tensor<double>(a), tensor<double>(b), 7});
}

/// The first inner tensor's values, and then the second's.
Values both(const auto& x) {
  Values all = values(unwrap(x).a);
  for (const double value : values(unwrap(x).b)) all.push_back(value);
  return all;
}

TEST_CASE("ops go through a wrapper's rule, with plain operands on either side", "[wrapper]") {
  const Paired x = pair({1, 2}, {3, 4});
  const Paired y = tensor<double>({10}) * x + x - 1;
  CHECK(both(y) == Values{10, 21, 32, 43});
  CHECK(unwrap(y).tag == 7);
  CHECK(both(sum(y)) == Values{31, 75});
  CHECK(both(x > 2) == Values{0, 0, 1, 1});
  CHECK(values(x) == Values{1, 2});
}

TEST_CASE("a wrapper's gradient is a wrapper, to any order and in forward mode", "[wrapper]") {
  const Paired x = pair({1, 2}, {3, 4}).requires_grad_();
  const auto scale = tensor<double>({1}).requires_grad_();
  Values hooked;
  x.register_hook([&](const Paired& gradient) { hooked = both(gradient); });
  for (int pass = 0; pass < 2; ++pass) sum(x * x * scale).backward();
  CHECK(hooked == Values{2, 4, 6, 8});
  CHECK(both(x.grad()) == Values{4, 8, 12, 16});
  CHECK(scale.grad().item() == 2 * (5 + 25));

  const Paired slope = grad(sum(x * x * x), x, {.create_graph = true});
  CHECK(both(grad(sum(slope), x)) == Values{6, 12, 18, 24});
  CHECK(both(jvp([](const auto& t) { return t * t; }, x, pair({1, 0}, {0, 1})).second) == Values{2, 0, 0, 8});
  CHECK(fails_naming("is a plain tensor, expected Pair", [&] { (x * 2).backward(ones<double>({2})); }));
}

TEST_CASE("gradients pass into and out of a wrapper", "[wrapper]") {
  const auto a = tensor<double>({1, 2}).requires_grad_();
  const Paired x = wrap<Pair>(Pair::Parts<double>{a, a * 3});
  CHECK(values(grad(sum(unwrap(x * x).b), a)) == Values{18, 36});

  const Paired leaf = pair({1, 2}, {3, 4}).requires_grad_();
  sum(to_layout<contiguous>(leaf)).backward();
  CHECK(both(leaf.grad()) == Values{1, 1, 0, 0});
}

TEST_CASE("a cast reaches the tensors inside, and so does its gradient", "[wrapper]") {
  const Paired x = pair({1, 2}, {3, 4}).requires_grad_();
  const Tensor<float, wrapper<Pair>> narrow = cast<float>(x);
  static_assert(std::same_as<decltype(unwrap(narrow).b), DynTensor<float>>);
  CHECK(unwrap(narrow).tag == 7);
  CHECK(both(grad(sum(narrow * narrow), x)) == Values{2, 4, 6, 8});
}

TEST_CASE("wrappers nest", "[wrapper]") {
  const auto x = wrap<NestedPair>(NestedPair::Parts<double>{pair({1}, {2}), pair({3}, {4})}).requires_grad_();
  for (int pass = 0; pass < 2; ++pass) sum(x * x + x).backward();
  CHECK(both(unwrap(x.grad()).a) == Values{6, 10});
  CHECK(both(unwrap(x.grad()).b) == Values{14, 18});
  CHECK(both(unwrap(cast<float>(x)).b) == Values{3, 4});
  CHECK(both(unwrap(grad(sum(unwrap(x).a), x)).b) == Values{0, 0});
}

TEST_CASE("in-place ops write to the tensors inside, under the usual ban", "[wrapper]") {
  const Paired x = pair({1, 2}, {3, 4});
  const Paired copy = clone(x);
  (x *= 2) += copy;
  CHECK(both(x) == Values{3, 6, 9, 12});
  CHECK(both(copy) == Values{1, 2, 3, 4});
  CHECK(both(x.copy_(tensor<double>({5}))) == Values{5, 5, 5, 5});
  CHECK(both(zeros_like(x)) == Values{0, 0, 0, 0});

  const Paired saved = x.requires_grad_() * x;
  CHECK(fails_naming("requires grad", [&] { return x += 1; }));
  CHECK(fails_naming("requires grad", [&] { return unwrap(x).b.zero_(); }));
  x.detach().zero_();
  CHECK(fails_naming("changed in place", [&] { sum(saved).backward(); }));
}

TEST_CASE("a wrapper with plain results has plain gradients, passed straight through", "[wrapper]") {
  const auto source = tensor<double>({0.5, 1.00001}).requires_grad_();
  const Fixed x = to_layout<wrapper<FixedPoint>>(source);
  const Tensor<double> square = x * x;
  CHECK(values(square) == Values{0.25, 1});
  CHECK(values(grad(sum(square), source)) == Values{1, 2});

  const Fixed leaf = x.detach().requires_grad_();
  sum(cast<float>(leaf) * 3).backward();
  const Tensor<double> gradient = leaf.grad();
  CHECK(values(gradient) == Values{3, 3});
  CHECK(both(leaf * pair({2, 2}, {4, 4})) == Values{1, 2, 2, 4});
  CHECK(values(unwrap(leaf.detach() += 1).steps) == Values{6144, 8192});
}

TEST_CASE("a wrapper prints its inner tensors, and is never taken for a plain tensor", "[wrapper]") {
  const AnyTensor any = pair({1}, {2});
  CHECK(to_string(any) == "Pair(\n  a: tensor([1.], double [1]),\n  b: tensor([2.], double [1]),\n  double [1])");
  CHECK(both(any.as<double, wrapper<Pair>>()) == Values{1, 2});
  CHECK(fails_naming("the tensor is Pair, expected a plain tensor", [&] { return any.as<double>(); }));
  CHECK(fails_naming("expected FixedPoint", [&] { return any.as<double, wrapper<FixedPoint>>(); }));
  CHECK(fails_naming("no elements of its own", [&] { return any.data(); }));
}

}  // namespace weft::wrapper_test
