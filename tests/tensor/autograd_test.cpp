#include <tuple>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::autograd_test {
using namespace test;

Tensor<double> leaf(std::initializer_list<double> elements) { return tensor<double>(elements).requires_grad_(); }

TEST_CASE("gradients add up over uses and over passes, until they are dropped", "[autograd]") {
  const auto x = leaf({1, 2});
  CHECK(fails_naming("no backward has reached it", [&] { return x.grad(); }));
  sum(x * x + x).backward();
  CHECK(values(x.grad()) == Values{3, 5});
  sum(x).backward();
  CHECK(values(x.grad()) == Values{4, 6});
  x.zero_grad();
  CHECK(!x.has_grad());
}

TEST_CASE("a leaf's gradient shares no memory with the caller's or another leaf's", "[autograd]") {
  const auto a = leaf({1, 2}), b = leaf({3, 4}), upstream = ones<double>({2});
  for (int pass = 0; pass < 2; ++pass) (a + b).backward(upstream);
  CHECK(values(upstream) == Values{1, 1});
  CHECK(values(a.grad()) == Values{2, 2});
  CHECK(values(b.grad()) == Values{2, 2});
}

TEST_CASE("a leaf's gradient has the leaf's layout, whichever it arrives in", "[autograd]") {
  const auto x = zeros<double, channels_last>({2, 3, 4}).requires_grad_();
  const auto upstream = randn<double>(x.shape());
  (x * 2).backward(upstream);
  CHECK(x.grad().strides() == x.strides());
  CHECK(values(x.grad()) == values(upstream * 2));
}

TEST_CASE("a leaf that is an expanded view gets the gradient of a dense one", "[autograd]") {
  const auto x = expand(tensor<double>({5, 6}, {1, 2}), {2, 2}).requires_grad_();
  bmm(reshape(x, {1, 2, 2}), tensor<double>({1, 2, 3, 4}, {1, 2, 2})).backward(unsqueeze(eye<double>(2), 0));
  CHECK(values(x.grad()) == Values{1, 3, 2, 4});
}

TEST_CASE("nothing is recorded under NoGrad, and the mode is restored", "[autograd]") {
  const auto x = leaf({1});
  {
    const NoGrad quiet;
    CHECK(!(x * 2).requires_grad());
    const GradMode again(true);
    CHECK((x * 2).requires_grad());
  }
  CHECK(is_grad_enabled());
  CHECK(!(x.detach() * 2).requires_grad());
}

TEST_CASE("a graph runs twice only if it was retained", "[autograd]") {
  const auto x = leaf({3});
  const auto y = sum(x * x);
  y.backward({.retain_graph = true});
  y.backward();
  CHECK(fails_naming("that 'mul' saved were freed", [&] { (y + sum(x)).backward(); }));
  CHECK(values(x.grad()) == Values{12});
}

TEST_CASE("backward refuses a saved tensor that has changed, before it changes any gradient", "[autograd]") {
  const auto x = leaf({1, 2}), scale = tensor<double>({3, 4});
  const auto y = sum(x * scale) + sum(x);
  scale[0].zero_();
  CHECK(fails_naming("that 'mul' saved was then changed in place", [&] { y.backward(); }));
  CHECK(!x.has_grad());
}

TEST_CASE("backward checks its output and its gradient", "[autograd]") {
  const auto x = leaf({1, 2});
  CHECK(fails_naming("does not require grad", [] { ones({1}).backward(); }));
  CHECK(fails_naming("expected one element", [&] { (x * 2).backward(); }));
  CHECK(fails_naming("'gradient' has shape [3], expected [2]", [&] { (x * 2).backward(ones<double>({3})); }));
  CHECK(fails_naming("expected a leaf", [&] { return (x * 2).requires_grad_(false); }));
  CHECK(fails_naming("it is not a leaf", [&] { return (x * 2).grad(); }));
}

TEST_CASE("grad takes several outputs and inputs, inner ones too, and leaves grad() alone", "[autograd]") {
  const auto a = leaf({2}), b = leaf({5});
  const auto product = a * b, first = product * product, second = a + product;
  const auto [da, dproduct] =
      grad(std::tie(first, second), std::tie(a, product), std::tuple(ones<double>({1}), full<double>({1}, 10)));
  CHECK(da.item() == 2 * 10 * 5 + 10 * (1 + 5));
  CHECK(dproduct.item() == 2 * 10 + 10);
  CHECK(!a.has_grad());
  CHECK(grad(a, a).item() == 1);
}

TEST_CASE("an unused input is an error, undefined or zero, as asked", "[autograd]") {
  const std::vector inputs{leaf({2}), leaf({5, 6})};
  const auto y = inputs[0] * 3;
  CHECK(fails_naming("no output depends on input 1", [&] { return grad(y, inputs); }));
  CHECK(!grad(y, inputs, {.allow_unused = true})[1].defined());
  CHECK(values(grad(y, inputs, {.materialize_grads = true})[1]) == Values{0, 0});
  CHECK(fails_naming("input 0 does not require grad", [&] { return grad(y, ones({1})); }));
}

TEST_CASE("an unused input is refused before the graph is spent", "[autograd]") {
  const auto a = leaf({2}), b = leaf({5});
  const auto y = a * a;
  CHECK(fails_naming("no output depends on input 1", [&] { return grad(y, {a, b}); }));
  CHECK(grad(y, {a, b}, {.allow_unused = true})[0].item() == 4);
}

TEST_CASE("grad takes a module's parameters", "[autograd]") {
  const nn::Linear<double> layer(2, 1);
  const std::vector<AnyTensor> gradients = grad(sum(layer(tensor<double>({3, 4}))), parameters(layer));
  CHECK(values(gradients.at(0).as<double>()) == Values{3, 4});
  CHECK(values(gradients.at(1).as<double>()) == Values{1});
}

TEST_CASE("a leaf that is frozen between forward and backward gets no gradient", "[autograd]") {
  const auto x = leaf({2});
  const auto y = x * 3;
  x.requires_grad_(false);
  y.backward();
  CHECK(!x.has_grad());
}

TEST_CASE("derivatives nest to any order", "[autograd]") {
  const auto x = leaf({0.5});
  Tensor<double> derivative = sin(x * 2);
  for (int order = 0; order < 5; ++order) derivative = grad(derivative, x, {.create_graph = true});
  CHECK(near(values(derivative), {32 * std::cos(1.0)}, 1e-12));

  sum(x * x * x).backward({.create_graph = true});
  CHECK(grad(x.grad(), x).item() == 3);
}

TEST_CASE("hooks see and replace a complete gradient, in order, until removed", "[autograd]") {
  const auto x = leaf({1, 2});
  const auto inner = x * 3;
  Values seen;
  inner.register_hook([](const auto& gradient) { return gradient + 1; });
  HookHandle doubling = inner.register_hook([](const auto& gradient) { return gradient * 2; });
  x.register_hook([&](const Tensor<double>& gradient) { seen = values(gradient); });
  sum(inner + inner).backward();
  CHECK(seen == Values{18, 18});
  doubling.remove();
  CHECK(values(grad(sum(inner), x)) == Values{6, 6});

  inner.register_hook([](const auto& gradient) { return sum(gradient); });
  CHECK(fails_naming("has shape [], expected [2]", [&] { sum(inner).backward(); }));
  CHECK(fails_naming("does not require grad", [] { return ones({1}).register_hook([](const auto&) {}); }));
}

TEST_CASE("jvp nests, and mixes with grad in either order", "[jvp]") {
  const auto x = leaf({3}), one = ones<double>({1});
  const auto cube = [](const auto& t) { return t * t * t; };
  const auto slope = [&](const auto& t) { return jvp(cube, t, one).second; };
  CHECK(slope(x).item() == 27);
  CHECK(jvp(slope, x, one).second.item() == 18);
  CHECK(grad(slope(x), x).item() == 18);
  CHECK(jvp([&](const auto& t) { return grad(cube(t), t); }, x, one).second.item() == 18);

  // d/dx [x * d/dy (x + y)] is 1. Confusing the two tangents would give 2.
  const auto tangled = [&](const auto& t) { return t * jvp([&](const auto& y) { return t + y; }, one, one).second; };
  CHECK(jvp(tangled, x, one).second.item() == 1);
}

TEST_CASE("jvp takes several arguments, and keeps no graph", "[jvp]") {
  const auto a = tensor<double>({2}), b = tensor<double>({5});
  const auto [value, tangent] =
      jvp([&](const auto& p, const auto& q) { return std::tuple(p * q, b); }, std::tie(a, b), std::tie(b, a));
  CHECK(std::get<0>(value).item() == 10);
  CHECK(std::get<0>(tangent).item() == 29);
  CHECK(std::get<1>(tangent).item() == 0);
  CHECK(!std::get<0>(tangent).requires_grad());

  const auto wide = ones<double>({1000});
  const auto chain = [](Tensor<double> t) {
    for (int k = 0; k < 100; ++k) t = sin(t);
    return t;
  };
  reset_peak_memory();
  jvp(chain, wide, wide);
  CHECK(memory_stats().peak_bytes < memory_stats().live_bytes + std::size_t{20} * 8000);
  CHECK(fails_naming("has shape [1000], expected [1]", [&] { return jvp(chain, a, wide); }));
  CHECK(fails_naming("jvp is following", [&] { return jvp([](const auto& t) { return t *= 2; }, a, b); }));
}

TEST_CASE("a checkpoint keeps no activations and gives the same gradients, dropout included", "[checkpoint]") {
  const auto x = randn<double>({1000}).requires_grad_(), weight = randn<double>({1000}).requires_grad_();
  const auto block = [&](const Tensor<double>& t) { return sin(dropout(sin(sin(t * weight)))); };
  const auto second_order = [&](const Tensor<double>& y) {
    const auto slope = grad(sum(y), x, {.create_graph = true});
    return values(grad(sum(slope * slope), weight));
  };
  manual_seed(1);
  const Values want = second_order(block(block(x)));
  const Generator after = default_generator();

  manual_seed(1);
  const std::size_t before = memory_stats().live_bytes;
  const auto y = checkpoint([&](const Tensor<double>& t) { return block(checkpoint(block, t)); }, x);
  CHECK(memory_stats().live_bytes == before + 8000);
  CHECK(second_order(y) == want);
  CHECK(default_generator() == after);
}

TEST_CASE("a checkpointed function may take gradients itself, and leaks nothing", "[checkpoint]") {
  const std::size_t before = memory_stats().live_bytes;
  {
    const auto x = leaf({0.5});
    const auto slope = [](const auto& t) { return grad(sum(sin(t * t)), t, {.create_graph = true}); };
    sum(checkpoint(slope, x)).backward({.create_graph = true});
    CHECK(near(values(x.grad()), {2 * std::cos(0.25) - std::sin(0.25)}, 1e-12));
  }
  CHECK(memory_stats().live_bytes == before);
}

TEST_CASE("a checkpoint notices that its function or its data has changed", "[checkpoint]") {
  const auto x = leaf({1, 2}), scale = ones<double>({2});
  const auto scaled = checkpoint([&](const auto& t) { return t * scale; }, x);
  scale.fill_(2);
  CHECK(fails_naming("changed in place", [&] { sum(scaled).backward(); }));
  int calls = 0;
  const auto fickle = checkpoint([&](const auto& t) { return ++calls == 1 ? sin(t) : sin(sin(t)); }, x);
  CHECK(fails_naming("saved other tensors", [&] { sum(fickle).backward(); }));
}

TEST_CASE("anomaly mode names the op that made a NaN, and the line that called it", "[anomaly]") {
  const auto x = leaf({0});
  sum(sqrt(x) * 0).backward();
  CHECK(std::isnan(x.grad().item()));

  const DetectAnomaly anomalies;
  const auto [root, line] = std::pair(sqrt(x), __LINE__);
  const auto loss = sum(root * 0);
  const std::string message = error_of([&] { loss.backward(); });
  CAPTURE(message);
  CHECK(message.starts_with("weft::sqrt: its backward made a NaN"));
  CHECK(message.ends_with("autograd_test.cpp:" + std::to_string(line) + "."));
}

}  // namespace weft::autograd_test
