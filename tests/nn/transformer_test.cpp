#include "weft/nn/transformer.hpp"

#include <cmath>

#include "nn/sequence_case.hpp"
#include "support/catch.hpp"

namespace weft::transformer_test {

using test::fails_naming, test::fills_bound, test::near, test::SequenceCase, test::values;
using Attention = nn::MultiheadAttention<double>;

/// Both ways of computing the output stand in for it in turn, so that both are held to PyTorch's gradients.
bool attends_as_stored(const char* name, const Attention& layer, bool average, const auto& arguments) {
  bool same = true;
  for (const bool fused : {false, true}) {
    zero_grad(layer);
    const SequenceCase stored(name, layer);
    const auto [q, k, v, masks] = arguments(stored);
    const auto [output, weights] = layer.with_weights(q, k, v, masks, average);
    same = stored.matches({fused ? layer(q, k, v, masks) : output, weights}) && same;
  }
  return same;
}

struct Arguments {
  Tensor<double> query, key, value;
  Attention::Masks masks;
};

TEST_CASE("MultiheadAttention gives PyTorch's outputs, weights and gradients", "[transformer]") {
  Attention self(6, 2, {.dropout = 0.5});
  eval(self);
  CHECK(attends_as_stored("self_attention", self, true, [](const SequenceCase& c) {
    return Arguments{c.in[0], c.in[0], c.in[0], {.key_padding_mask = c.masks[0], .is_causal = true}};
  }));

  const Attention cross(6, 2, {.bias = false, .kdim = 3, .vdim = 7, .batch_first = true});
  CHECK(attends_as_stored("cross_attention", cross, false, [](const SequenceCase& c) {
    return Arguments{c.in[0], c.in[1], c.in[2], {.key_padding_mask = c.in[3], .attn_mask = c.in[4]}};
  }));

  const Attention single(6, 2, {.batch_first = true});
  CHECK(attends_as_stored("single_attention", single, true, [](const SequenceCase& c) {
    return Arguments{c.in[0], c.in[1], c.in[2], {.key_padding_mask = c.masks[0], .attn_mask = c.masks[1]}};
  }));
}

TEST_CASE("a query that sees no key attends to nothing, and makes no NaN", "[transformer]") {
  manual_seed(1);
  const Attention layer(4, 2);
  const auto x = randn<double>({3, 4}).requires_grad_();
  const Attention::Masks masks{.key_padding_mask = ones<bool>({3})};
  const auto [output, weights] = layer.with_weights(x, x, x, masks);
  const auto fused = layer(x, x, x, masks);
  sum(output + fused).backward();
  CHECK(values(weights) == test::Values(9, 0));
  CHECK(values(fused) == test::Values(12, 0));
  CHECK(values(x.grad()) == test::Values(12, 0));
}

TEST_CASE("attention drops weights in training", "[transformer]") {
  manual_seed(2);
  const Attention layer(4, 2, {.dropout = 1});
  const auto x = randn<double>({3, 4});
  CHECK(values(layer(x, x, x)) == test::Values(12, 0));
  CHECK(values(layer.with_weights(x, x, x).weights) == test::Values(9, 0));
}

TEST_CASE("the encoder, decoder and Transformer give PyTorch's outputs and gradients", "[transformer]") {
  const nn::TransformerLayerOptions first{.dim_feedforward = 7,
                                          .dropout = 0,
                                          .activation = nn::Activation::gelu,
                                          .layer_norm_eps = 0.01,
                                          .batch_first = true,
                                          .norm_first = true,
                                          .bias = false};
  const nn::TransformerEncoder<double> encoder({4, 2, first}, 2);
  const SequenceCase a("encoder", encoder);
  CHECK(a.matches({encoder(a.in[0], {.key_padding_mask = a.masks[0], .attn_mask = a.masks[1]})}));

  const nn::TransformerDecoder<double> decoder({4, 2, first}, 2, nn::LayerNorm<double>{4});
  const SequenceCase b("decoder", decoder);
  CHECK(b.matches({decoder(b.in[0], b.in[1])}));

  const nn::TransformerDecoderLayer<double> dropping(4, 2, {.dim_feedforward = 7, .dropout = 1});
  const SequenceCase c("dropped_layer", dropping);
  CHECK(c.matches({dropping(c.in[0], c.in[1])}));

  nn::Transformer<double> whole(4, 2, 1, 2, {.dim_feedforward = 7});
  eval(whole);
  const SequenceCase d("transformer", whole);
  const Attention::Masks padding{.key_padding_mask = d.masks[0]};
  CHECK(d.matches({whole(d.in[0], d.in[1], padding, {.is_causal = true}, padding)}));
}

TEST_CASE("attention and Transformer start as PyTorch's do", "[transformer]") {
  manual_seed(3);
  const Attention layer(16, 2);
  CHECK(fills_bound(layer.in_proj_weight, std::sqrt(6.0 / 64)));
  CHECK(fills_bound(layer.out_proj.weight, 0.25));
  CHECK(values(layer.in_proj_bias) == test::Values(48, 0));
  CHECK(values(layer.out_proj.bias) == test::Values(16, 0));

  const nn::Transformer<double> whole(16, 2, 2, 1, {.dim_feedforward = 8});
  CHECK(fills_bound(whole.decoder.layers[0].linear1.weight, 0.5));
  CHECK(!near(values(whole.encoder.layers[0].linear1.weight), values(whole.encoder.layers[1].linear1.weight)));
}

TEST_CASE("attention layers name the argument that is wrong", "[transformer]") {
  CHECK(fails_naming("'num_heads' is 4, expected a divisor", [] { Attention(6, 4); }));
  CHECK(fails_naming("'num_heads' is 0", [] { Attention(6, 0); }));
  CHECK(fails_naming("'dropout' is -1", [] { Attention(6, 2, {.dropout = -1}); }));
  CHECK(fails_naming("'num_layers' is 0", [] { nn::TransformerEncoder<double>({4, 2}, 0); }));

  const Attention layer(6, 2);
  const auto q = zeros<double>({4, 3, 6}), k = zeros<double>({5, 3, 6});
  CHECK(fails_naming("'query' has shape [6]", [&] { layer(zeros<double>({6}), k, k); }));
  CHECK(fails_naming("'key' has shape [5, 1, 6], expected [5, 3, 6]", [&] { layer(q, zeros<double>({5, 1, 6}), k); }));
  CHECK(fails_naming("'value' has shape [4, 3, 6]", [&] { layer(q, k, q); }));
  CHECK(fails_naming("'key_padding_mask' has shape [5, 3], expected [3, 5]", [&] {
    layer(q, k, k, {.key_padding_mask = zeros<bool>({5, 3})});
  }));
  CHECK(fails_naming("'attn_mask' has shape [3, 4, 5], expected [4, 5] or [6, 4, 5]", [&] {
    layer(q, k, k, {.attn_mask = zeros<bool>({3, 4, 5})});
  }));
}

}  // namespace weft::transformer_test
