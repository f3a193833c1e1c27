#pragma once

#include <cstdint>

namespace examples::bert {

enum class Activation { gelu, gelu_tanh, relu };

/// The settings of a config.json, under its names. The defaults are those of BERT base.
struct Config {
  std::int64_t vocab_size = 30522, hidden_size = 768, num_hidden_layers = 12, num_attention_heads = 12;
  std::int64_t intermediate_size = 3072, max_position_embeddings = 512, type_vocab_size = 2, pad_token_id = 0;
  Activation hidden_act = Activation::gelu;
  double hidden_dropout_prob = 0.1, attention_probs_dropout_prob = 0.1, classifier_dropout = hidden_dropout_prob;
  double layer_norm_eps = 1e-12, initializer_range = 0.02;
};

}  // namespace examples::bert
