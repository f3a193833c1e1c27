#include <string>
#include <tuple>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/subclasses.hpp"
#include "weft/weft.hpp"

// The op table runs each op with all its floating inputs as Pairs. Here are the other mixes.
namespace weft::wrapper_operands_test {
using namespace test;

using Plain = Tensor<double>;
using Paired = Tensor<double, wrapper<Pair>>;
using Fixed = Tensor<double, wrapper<FixedPoint>>;

/// In whole 4096ths, which FixedPoint holds exactly.
Plain sample(const Shape& shape, std::uint64_t seed) {
  Generator generator(seed);
  return round(rand<double>(shape, generator) * 4096) / 4096;
}

Paired pair(const Plain& a, const Plain& b) { return wrap<Pair>(Pair::Parts<double>{a, b}); }
Fixed fixed(const Plain& x) { return to_layout<wrapper<FixedPoint>>(x); }

bool same(const DynTensor<double>& got, const DynTensor<double>& want) {
  return got.shape() == want.shape() && allclose(got, want, 1e-12, 1e-12);
}

/// The ops of the stock layers, each on a plain input with a weight (4, 4) and a bias (4), which may be absent.
template <class X>
auto layers(const X& weight, const X& bias) {
  const Plain x = sample({2, 4, 4}, 1);
  const auto scale = weight[0];
  const Tensor<i64> ids = tensor<i64>({3, 0, 1, 1, 2, 0, 3, 2}, {2, 4});
  return stack(std::tuple(linear(x, weight, bias), matmul(x, weight), conv1d(x, unsqueeze(weight, 2), bias),
                          group_norm(x, 2, scale, bias), layer_norm(x, {4}, scale, bias),
                          batch_norm(x, {}, {}, scale, bias, {.training = true}), embedding(ids, weight),
                          scaled_dot_product_attention(x, weight, x, weight), einsum("nij,kj->nik", x, weight),
                          mse_loss(x, expand_as(weight, x), {Reduction::none}), x));
}

/// Checks an output, and the gradients that it gives, against those of plain layers.
void check_layers(const DynTensor<double>& got, const Plain& weight, const Plain& bias) {
  const DynTensor<double> want = layers(weight, bias), upstream = sample(want.shape(), 2);
  CHECK(same(got, want));
  for (const Plain& input : {weight, bias}) {
    if (!input.defined()) continue;
    CHECK(
        same(grad(got, input, upstream, {.retain_graph = true}), grad(want, input, upstream, {.retain_graph = true})));
  }
}

struct Weights {
  Plain weight, bias;
  explicit Weights(std::uint64_t seed)
      : weight(sample({4, 4}, seed).requires_grad_()), bias(sample({4}, seed + 1).requires_grad_()) {}
};

TEST_CASE("a plain input takes wrapper weights, with or without a bias", "[wrapper]") {
  const Weights a(10), b(20);
  const auto biased = unwrap(layers(pair(a.weight, b.weight), pair(a.bias, b.bias)));
  check_layers(biased.a, a.weight, a.bias);
  check_layers(biased.b, b.weight, b.bias);
  check_layers(unwrap(layers(pair(a.weight, b.weight), Paired())).b, b.weight, {});
  check_layers(layers(fixed(a.weight), fixed(a.bias)), a.weight, a.bias);
  check_layers(layers(fixed(a.weight), Fixed()), a.weight, {});
}

TEST_CASE("nested wrappers go through the layers' ops", "[wrapper]") {
  const Weights a(10), b(20);
  const auto nest = [](const Plain& one, const Plain& last) {
    return wrap<NestedPair>(NestedPair::Parts<double>{pair(one, one), pair(one, last)});
  };
  const auto [first, second, tag] = unwrap(layers(nest(a.weight, b.weight), nest(a.bias, b.bias)));
  check_layers(unwrap(first).b, a.weight, a.bias);
  check_layers(unwrap(second).b, b.weight, b.bias);
}

TEST_CASE("attributes come from a wrapper that is there", "[wrapper]") {
  const Plain x = sample({2, 4}, 1);
  const Paired bias = wrap<Pair>(Pair::Parts<double>{x[0], x[1], 7});
  CHECK(unwrap(layer_norm(x, {4}, Paired(), bias)).tag == 7);
  CHECK(same(unwrap(layer_norm(x, {4}, Paired(), Paired())).b, layer_norm(x, {4})));
}

TEST_CASE("an input with plain results gives what its plain value does", "[wrapper]") {
  const auto ops = [](const auto& x) {
    return std::vector<DynTensor<double>>{x[1],
                                          cat({x, x}),
                                          dropout(x, 0.5, false),
                                          max_pool1d(x, 2),
                                          group_norm(x, 2),
                                          sum_to_size(x, x.shape()),
                                          sort(x).values,
                                          cast<double>(nonzero(x)),
                                          cast<double>(cast<i64>(x))};
  };
  const Plain x = sample({2, 4, 4}, 1) * 3;
  const std::vector got = ops(fixed(x)), want = ops(x);
  for (std::size_t k = 0; k < want.size(); ++k) CHECK(same(got[k], want[k]));
}

TEST_CASE("running statistics can be wrappers, and each part keeps its own", "[wrapper]") {
  const auto train_then_use = [](const auto& x, const auto& mean, const auto& variance) {
    batch_norm(x, mean, variance, {}, {}, {.training = true, .momentum = 0.5});
    instance_norm(x, mean, variance);
    return batch_norm(x, mean, variance) + instance_norm(x, mean, variance, {}, {}, {.use_input_stats = false});
  };
  const auto start = [](double value) { return full<double>({4}, value); };
  const Plain a = sample({2, 4, 3}, 1), b = sample({2, 4, 3}, 2), mean = start(2), variance = start(3);
  const Plain want = train_then_use(b, mean, variance);

  const Paired means = pair(start(0), start(2)), variances = pair(start(1), start(3));
  CHECK(same(unwrap(train_then_use(pair(a, b), means, variances)).b, want));
  CHECK(same(unwrap(means).b, mean));
  CHECK(same(unwrap(variances).b, variance));
  CHECK(same(unwrap(train_then_use(b, pair(start(0), start(2)), pair(start(1), start(3)))).b, want));
  CHECK(same(unwrap(train_then_use(pair(b, a), start(2), start(3))).a, want));
  CHECK(allclose(train_then_use(b, fixed(start(2)), fixed(start(3))), want, 0, 1e-3));
}

TEST_CASE("a plain input takes a loss's wrapper weights", "[wrapper]") {
  const Plain x = sample({2, 4}, 1), a = sample({4}, 2), b = sample({4}, 3);
  const Tensor<i64> target = tensor<i64>({3, 0});
  const CrossEntropyOptions<double, wrapper<Pair>> options{.weight = pair(a, b)};
  CHECK(same(unwrap(cross_entropy(x, target, options)).b, cross_entropy(x, target, {.weight = b})));
}

TEST_CASE("checks and comparisons look at every part of a wrapper", "[wrapper]") {
  const Plain fine = tensor<double>({0.5}), stray = tensor<double>({2});
  const Paired x = pair(fine, stray);
  CHECK((equal(x, x) && allclose(x, x)));
  CHECK(!equal(x, fine));
  CHECK(!allclose(x, fine));
  CHECK(fails_naming("'input' holds 2", [&] { return binary_cross_entropy(x, fine); }));
  CHECK(fails_naming("no probability", [&] { return bernoulli(x); }));
}

TEST_CASE("the parts of a wrapper share one random draw", "[wrapper]") {
  const Paired x = pair(ones<double>({64}), full<double>({64}, 3));
  const auto dropped = unwrap(dropout(x)), drawn = unwrap(randn_like(x));
  CHECK(same(dropped.a * 3, dropped.b));
  CHECK((min(dropped.a).item() == 0 && max(dropped.a).item() == 2));
  CHECK(same(drawn.a, drawn.b));
  CHECK(!same(drawn.a, unwrap(x).a));
}

/// Notes the ops that reach its rule.
struct Logged : FixedPoint {
  static inline std::string ops;

  static auto rule(const Op auto& op, const auto&... operands) {
    ops += std::string(op.name) + ' ';
    return on_plain_values<Logged>(op, operands...);
  }
};

TEST_CASE("a rule is given the op itself, in place too", "[wrapper]") {
  const Plain x = sample({1, 4, 4}, 1);
  const auto logged = [](const Plain& plain) { return to_layout<wrapper<Logged>>(plain); };
  const auto cube = logged(x), row = logged(x[0][0]);
  Logged::ops.clear();
  linear(x, row);
  conv1d(x, cube);
  group_norm(x, 2, row);
  scaled_dot_product_attention(x, cube, x);
  cat({cube, cube});
  CHECK(Logged::ops == "linear conv group_norm scaled_dot_product_attention cat ");

  Logged::ops.clear();
  masked_fill_(relu_((cube += x) *= -1), x >= 0, 2);
  CHECK(Logged::ops.starts_with("add scale_shift relu "));
  CHECK(same(to_layout<contiguous>(cube), full<double>(x.shape(), 2)));
}

}  // namespace weft::wrapper_operands_test
