#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/nn/attention.hpp"
#include "weft/nn/clone.hpp"
#include "weft/nn/module.hpp"
#include "weft/nn/norm.hpp"
#include "weft/ops/activations.hpp"

// Sequences are (L, N, d_model), or (N, L, d_model) with batch_first, or (L, d_model) for a single one.
namespace weft {
namespace nn {

enum class Activation : std::uint8_t { relu, gelu };

struct TransformerLayerOptions {
  Index dim_feedforward = 2048;
  double dropout = 0.1;
  Activation activation = Activation::relu;
  double layer_norm_eps = detail::default_norm_eps;
  bool batch_first = false;
  /// Normalises what enters each block, rather than the sum that leaves it.
  bool norm_first = false;
  bool bias = true;
};

}  // namespace nn

namespace detail {

inline nn::MultiheadAttentionOptions attention_options(const nn::TransformerLayerOptions& options) {
  return {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first};
}

inline nn::LayerNormOptions norm_options(const nn::TransformerLayerOptions& options) {
  return {.eps = options.layer_norm_eps, .bias = options.bias};
}

/// `x` plus what `block` makes of it, with the norm before or after.
auto residual(const auto& layer, const auto& norm, const auto& x, const auto& block) {
  return layer.norm_first ? x + layer.dropout(block(norm(x))) : norm(x + layer.dropout(block(x)));
}

auto feed_forward(const auto& layer, const auto& x) {
  const auto wide = layer.linear1(x);
  return layer.linear2(layer.dropout(layer.activation == nn::Activation::gelu ? gelu(wide) : relu(wide)));
}

template <class Layer>
std::vector<Layer> copies_of(std::string_view name, const Layer& layer, Index num_layers) {
  check_at_least(name, "num_layers", num_layers, 1);
  std::vector<Layer> layers;
  for (Index k = 0; k < num_layers; ++k) layers.push_back(clone(layer));
  return layers;
}

/// Each of `stack.layers` in turn, and then `stack.norm` if there is one.
auto run_layers(const auto& stack, const auto& x, const auto&... rest) {
  auto y = stack.layers.at(0)(x, rest...);
  for (auto layer = stack.layers.begin() + 1; layer != stack.layers.end(); ++layer) y = (*layer)(y, rest...);
  if (stack.norm) y = (*stack.norm)(y);
  return y;
}

}  // namespace detail

namespace nn {

/// Self-attention, and then a feed-forward block.
template <class P = float>
struct TransformerEncoderLayer {
  using Masks = AttentionMasks<ElementOf<P>>;

  MultiheadAttention<P> self_attn;
  Linear<P> linear1, linear2;
  LayerNorm<P> norm1, norm2;
  Dropout dropout;
  Activation activation;
  bool norm_first;
  WEFT_MODULE(TransformerEncoderLayer, self_attn, linear1, linear2, norm1, norm2, dropout, activation, norm_first);

  TransformerEncoderLayer(Index d_model, Index nhead, const TransformerLayerOptions& options = {})
      : self_attn(d_model, nhead, detail::attention_options(options)),
        linear1(d_model, detail::check_at_least("TransformerEncoderLayer", "dim_feedforward", options.dim_feedforward),
                {.bias = options.bias}),
        linear2(options.dim_feedforward, d_model, {.bias = options.bias}),
        norm1({d_model}, detail::norm_options(options)),
        norm2({d_model}, detail::norm_options(options)),
        dropout{options.dropout},
        activation(options.activation),
        norm_first(options.norm_first) {}

  auto operator()(const TensorLike auto& src, const Masks& masks = {}) const {
    const auto x = detail::residual(*this, norm1, src, [&](const auto& y) { return self_attn(y, y, y, masks); });
    return detail::residual(*this, norm2, x, [&](const auto& y) { return detail::feed_forward(*this, y); });
  }
};

/// Self-attention, attention to the encoder's `memory`, and then a feed-forward block.
template <class P = float>
struct TransformerDecoderLayer {
  using Masks = AttentionMasks<ElementOf<P>>;

  MultiheadAttention<P> self_attn, multihead_attn;
  Linear<P> linear1, linear2;
  LayerNorm<P> norm1, norm2, norm3;
  Dropout dropout;
  Activation activation;
  bool norm_first;
  WEFT_MODULE(TransformerDecoderLayer, self_attn, multihead_attn, linear1, linear2, norm1, norm2, norm3, dropout,
              activation, norm_first);

  TransformerDecoderLayer(Index d_model, Index nhead, const TransformerLayerOptions& options = {})
      : self_attn(d_model, nhead, detail::attention_options(options)),
        multihead_attn(d_model, nhead, detail::attention_options(options)),
        linear1(d_model, detail::check_at_least("TransformerDecoderLayer", "dim_feedforward", options.dim_feedforward),
                {.bias = options.bias}),
        linear2(options.dim_feedforward, d_model, {.bias = options.bias}),
        norm1({d_model}, detail::norm_options(options)),
        norm2({d_model}, detail::norm_options(options)),
        norm3({d_model}, detail::norm_options(options)),
        dropout{options.dropout},
        activation(options.activation),
        norm_first(options.norm_first) {}

  auto operator()(const TensorLike auto& tgt, const TensorLike auto& memory, const Masks& tgt_masks = {},
                  const Masks& memory_masks = {}) const {
    const auto recall = [&](const auto& y) { return multihead_attn(y, memory, memory, memory_masks); };
    const auto x = detail::residual(*this, norm1, tgt, [&](const auto& y) { return self_attn(y, y, y, tgt_masks); });
    return detail::residual(*this, norm3, detail::residual(*this, norm2, x, recall),
                            [&](const auto& y) { return detail::feed_forward(*this, y); });
  }
};

/// `num_layers` copies of `layer`, which all start with its values as in PyTorch, and an optional final norm.
template <class P = float>
struct TransformerEncoder {
  using Masks = AttentionMasks<ElementOf<P>>;

  std::vector<TransformerEncoderLayer<P>> layers;
  std::optional<LayerNorm<P>> norm;
  WEFT_MODULE(TransformerEncoder, layers, norm);

  TransformerEncoder(const TransformerEncoderLayer<P>& layer, Index num_layers, decltype(norm) final_norm = {})
      : layers(detail::copies_of("TransformerEncoder", layer, num_layers)), norm(std::move(final_norm)) {}

  auto operator()(const TensorLike auto& src, const Masks& masks = {}) const {
    return detail::run_layers(*this, src, masks);
  }
};

/// The same for decoder layers.
template <class P = float>
struct TransformerDecoder {
  using Masks = AttentionMasks<ElementOf<P>>;

  std::vector<TransformerDecoderLayer<P>> layers;
  std::optional<LayerNorm<P>> norm;
  WEFT_MODULE(TransformerDecoder, layers, norm);

  TransformerDecoder(const TransformerDecoderLayer<P>& layer, Index num_layers, decltype(norm) final_norm = {})
      : layers(detail::copies_of("TransformerDecoder", layer, num_layers)), norm(std::move(final_norm)) {}

  auto operator()(const TensorLike auto& tgt, const TensorLike auto& memory, const Masks& tgt_masks = {},
                  const Masks& memory_masks = {}) const {
    return detail::run_layers(*this, tgt, memory, tgt_masks, memory_masks);
  }
};

/// An encoder and a decoder, each with a final norm. Every matrix starts Xavier-uniform.
template <class P = float>
struct Transformer {
  using Masks = AttentionMasks<ElementOf<P>>;

  TransformerEncoder<P> encoder;
  TransformerDecoder<P> decoder;
  WEFT_MODULE(Transformer, encoder, decoder);

  explicit Transformer(Index d_model = 512, Index nhead = 8, Index num_encoder_layers = 6, Index num_decoder_layers = 6,
                       const TransformerLayerOptions& options = {})
      : encoder({d_model, nhead, options}, num_encoder_layers, LayerNorm<P>({d_model}, detail::norm_options(options))),
        decoder({d_model, nhead, options}, num_decoder_layers, LayerNorm<P>({d_model}, detail::norm_options(options))) {
    for_each_parameter(*this, [](const auto& /*name*/, auto& parameter) {
      if (parameter.rank() > 1) parameter = detail::xavier_parameter<detail::Flat<P>>(parameter.shape());
    });
  }

  void reset_parameters() const {
    for_each_parameter(*this, [](const auto& /*name*/, const auto& parameter) {
      if (parameter.rank() > 1) init::xavier_uniform_(parameter);
    });
  }

  auto operator()(const TensorLike auto& src, const TensorLike auto& tgt, const Masks& src_masks = {},
                  const Masks& tgt_masks = {}, const Masks& memory_masks = {}) const {
    return decoder(tgt, encoder(src, src_masks), tgt_masks, memory_masks);
  }
};

}  // namespace nn
}  // namespace weft
