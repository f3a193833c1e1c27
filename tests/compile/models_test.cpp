#include <functional>
#include <string>
#include <tuple>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/subclasses.hpp"
#include "unet/diffusion.hpp"
#include "unet/model.hpp"
#include "weft/weft.hpp"

namespace weft::test::compiled_models {
namespace {

using X = Tensor<float>;
using Ids = Tensor<i64>;
using Loss = std::function<X()>;

/// The loss, and then the gradients of the parameters that have one.
Values train(const auto& model, const Loss& loss) {
  manual_seed(3);
  zero_grad(model);
  const X value = loss();
  value.backward();
  Values all = values(value);
  for (const AnyParameter& parameter : parameters(model)) {
    const AnyTensor gradient = detail::gradient_or_undefined(parameter);
    if (!gradient.defined()) continue;
    for (const double element : values(gradient.as<float, strided>())) all.push_back(element);
  }
  return all;
}

void check_one_graph(const auto& model, const Loss& loss) {
  const auto fast = compile(loss);
  const Values want = train(model, loss), got = train(model, fast);
  CHECK(want.size() > 1);
  CHECK(near(got, want, 1e-4));
  const CompileReport report = fast.report();
  INFO((report.breaks.empty() ? "" : report.breaks[0].reason + " at " + report.breaks[0].where));
  CHECK(report.breaks.empty());
  CHECK(report.graphs == 1);
}

TEST_CASE("a language model is one graph, with ids and targets that the graph computes") {
  const std::tuple model{nn::Embedding<float>(11, 8), nn::TransformerEncoder<float>({8, 2, {.dim_feedforward = 6}}, 2),
                         nn::LayerNorm<float>(Shape{8}), nn::Linear<float>(8, 11)};
  const Ids tokens = randint(10, {6, 3});
  const bool computed = GENERATE(false, true);
  check_one_graph(model, [&] {
    const auto& [table, encoder, norm, head] = model;
    const auto padding = transpose(tokens == 0, 0, 1);
    const Ids ids = computed ? tokens + 1 : tokens, targets = computed ? where(tokens < 3, -100, tokens) : tokens;
    const X logits = head(norm(encoder(table(ids), {.key_padding_mask = padding})));
    return cross_entropy(reshape(logits, {-1, 11}), reshape(targets, {-1}));
  });
}

TEST_CASE("attention with a mask and dropout, an LSTM and stochastic depth are each one graph") {
  const X x = randn({5, 2, 4});
  const nn::Linear<float> layer(4, 4);
  check_one_graph(layer, [&] {
    const X h = layer(x);
    const auto allowed = matmul(x, transpose(x, 1, 2)) > -1;
    return sum(sin(scaled_dot_product_attention(h, h * 2, x, allowed, {.dropout_p = 0.25, .is_causal = true})));
  });
  check_one_graph(layer, [&] {
    const X h = layer(x);
    return sum(sin(h * bernoulli_(empty({5, 1, 1}), 0.7)));
  });
  const nn::LSTM<float> lstm(4, 3, {.num_layers = 2, .dropout = 0.25, .bidirectional = true});
  check_one_graph(lstm, [&] { return sum(sin(lstm(x * 2).output)); });
  check_one_graph(lstm, [&] { return sum(sin(lstm(x * 2, {5, 3}).output)); });
}

TEST_CASE("the U-Net's loss is one graph") {
  const examples::unet::UNet<float> model{.dim = 8};
  const examples::unet::Diffusion diffusion;
  const X images = randn({2, 1, 8, 8});
  const Ids labels = randint(10, {2});
  check_one_graph(model, [&] { return diffusion.noise_error(model, images, labels); });
}

TEMPLATE_TEST_CASE("layers with float8 weights are one graph", "", Float8<e4m3>, Float8Training) {
  const nn::Linear<Params<float, wrapper<TestType>>> layer(6, 6);
  const X x = randn({3, 6});
  check_one_graph(layer, [&] { return sum(sin(layer(relu(layer(x * 2))))); });
}

TEST_CASE("a wrapper's rule is recorded, and so are writes to a wrapper") {
  const Tensor<double> a = randn<double>({3, 3}).requires_grad_(), b = randn<double>({3, 3});
  const auto body = [&] {
    const auto pair = wrap<Pair>(Pair::Parts<double>{a, b});
    const auto shift = pair.detach() * 2, earlier = shift + 1;
    shift += earlier;
    const auto parts = unwrap(sin(matmul(pair, pair) + shift) * earlier);
    return sum(parts.a * parts.b);
  };
  const auto got = compile(body)(), want = body();
  CHECK(near(values(got), values(want), 1e-12));
  CHECK(near(values(grad(got, a)), values(grad(want, a)), 1e-12));
}

TEST_CASE("tensor-parallel layers give the same gradients when compiled") {
  struct Outcome {
    Values plain, compiled;
  } outcomes[2];
  dist::spawn(2, [&](dist::Group& world) {
    const dist::DeviceMesh mesh(world);
    const auto x = dist::distribute_tensor(randn({3, 4}), mesh, {dist::Replicate{}});
    const auto up = dist::distribute_tensor(randn({4, 6}).requires_grad_(), mesh, {dist::Shard{1}});
    const auto down = dist::distribute_tensor(randn({6, 4}), mesh, {dist::Shard{0}});
    const Loss loss = [&] { return sum(dist::full_tensor(sin(matmul(sin(matmul(x, up)), down)))); };
    outcomes[world.rank()].plain = values(grad(loss(), up));
    outcomes[world.rank()].compiled = values(grad(compile(loss)(), up));
  });
  for (const Outcome& outcome : outcomes) CHECK(near(outcome.compiled, outcome.plain, 1e-5));
}

}  // namespace
}  // namespace weft::test::compiled_models
