#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>
#include <weft/weft.hpp>

#include "bert/config.hpp"

// BERT. The members are named as in transformers, so the two read each other's files. Hidden states are
// (batch, length, hidden_size).
namespace examples::bert {

using namespace weft;

/// A batch of sequences, each tensor (batch, length).
struct Tokens {
  Tensor<i64> ids;
  /// False for padding. It may be left out if there is none.
  Tensor<bool> mask = {};
  /// 0 for the first sentence of a pair and 1 for the second. All 0 if left out.
  Tensor<i64> types = {};
  WEFT_FIELDS(Tokens, ids, mask, types);
};

/// BERT's initial weights: small normal matrices, and biases of 0.
void initialise(const auto& module, const Config& config) {
  for_each_parameter(module, [&](const std::string& name, const auto& parameter) {
    if (parameter.rank() == 2) nn::init::normal_(parameter, 0, config.initializer_range);
    if (name.ends_with("bias")) nn::init::zeros_(parameter);
  });
}

auto activate(const auto& x, Activation kind) {
  if (kind == Activation::relu) return relu(x);
  return gelu(x, kind == Activation::gelu ? GeluForm::exact : GeluForm::tanh);
}

template <class P>
struct Embeddings {
  nn::Embedding<P> word_embeddings, position_embeddings, token_type_embeddings;
  nn::LayerNorm<P> LayerNorm;
  nn::Dropout dropout;
  WEFT_MODULE(Embeddings, word_embeddings, position_embeddings, token_type_embeddings, LayerNorm, dropout);

  explicit Embeddings(const Config& c)
      : word_embeddings(c.vocab_size, c.hidden_size, {.padding_idx = c.pad_token_id}),
        position_embeddings(c.max_position_embeddings, c.hidden_size),
        token_type_embeddings(c.type_vocab_size, c.hidden_size),
        LayerNorm(c.hidden_size, {.eps = c.layer_norm_eps}),
        dropout{c.hidden_dropout_prob} {}

  auto operator()(const Tokens& tokens) const {
    const OnDevice beside(tokens.ids.device());
    const auto types = tokens.types.defined() ? tokens.types : zeros<i64>({1});
    const auto places = position_embeddings(arange(tokens.ids.size(1))) + token_type_embeddings(types);
    return dropout(LayerNorm(word_embeddings(tokens.ids) + places));
  }
};

template <class P>
struct SelfAttention {
  nn::Linear<P> query, key, value;
  Index heads;
  nn::Dropout dropout;
  WEFT_MODULE(SelfAttention, query, key, value, heads, dropout);

  explicit SelfAttention(const Config& c)
      : query(c.hidden_size, c.hidden_size),
        key(c.hidden_size, c.hidden_size),
        value(c.hidden_size, c.hidden_size),
        heads(c.num_attention_heads),
        dropout{c.attention_probs_dropout_prob} {}

  /// `mask` is (batch, 1, 1, length), or undefined.
  auto operator()(const auto& x, const Tensor<bool>& mask) const {
    const auto split = [&](const auto& y) { return rearrange<"b n (head d) -> b head n d">(y, axis<"head">(heads)); };
    const auto q = split(query(x)), k = split(key(x)), v = split(value(x));
    const auto mixed = scaled_dot_product_attention(q, k, v, mask, {.dropout_p = dropout.training ? dropout.p : 0});
    return rearrange<"b head n d -> b n (head d)">(mixed);
  }
};

/// Ends each half of a layer: back to hidden_size, added to the half's input, and normalised.
template <class P>
struct AddAndNorm {
  nn::Linear<P> dense;
  nn::LayerNorm<P> LayerNorm;
  nn::Dropout dropout;
  WEFT_MODULE(AddAndNorm, dense, LayerNorm, dropout);

  AddAndNorm(Index width, const Config& c)
      : dense(width, c.hidden_size),
        LayerNorm(c.hidden_size, {.eps = c.layer_norm_eps}),
        dropout{c.hidden_dropout_prob} {}

  auto operator()(const auto& x, const auto& input) const { return LayerNorm(dropout(dense(x)) + input); }
};

template <class P>
struct Attention {
  SelfAttention<P> self;
  AddAndNorm<P> output;
  WEFT_FIELDS(Attention, self, output);

  auto operator()(const auto& x, const Tensor<bool>& mask) const { return output(self(x, mask), x); }
};

template <class P>
struct Intermediate {
  nn::Linear<P> dense;
  Activation activation;
  WEFT_FIELDS(Intermediate, dense, activation);

  auto operator()(const auto& x) const { return activate(dense(x), activation); }
};

template <class P>
struct Layer {
  Attention<P> attention;
  Intermediate<P> intermediate;
  AddAndNorm<P> output;
  WEFT_MODULE(Layer, attention, intermediate, output);

  explicit Layer(const Config& c)
      : attention{SelfAttention<P>(c), {c.hidden_size, c}},
        intermediate{{c.hidden_size, c.intermediate_size}, c.hidden_act},
        output(c.intermediate_size, c) {}

  auto operator()(const auto& x, const Tensor<bool>& mask) const {
    const auto attended = attention(x, mask);
    return output(intermediate(attended), attended);
  }
};

template <class P>
struct Encoder {
  std::vector<Layer<P>> layer;
  WEFT_FIELDS(Encoder, layer);

  auto operator()(auto x, const Tensor<bool>& mask) const {
    for (const Layer<P>& next : layer) x = next(x, mask);
    return x;
  }
};

/// Sums a sequence up from its first token, [CLS].
template <class P>
struct Pooler {
  nn::Linear<P> dense;
  WEFT_FIELDS(Pooler, dense);

  auto operator()(const auto& x) const { return tanh(dense(select(x, 1, 0))); }
};

/// transformers' BertModel: tokens to hidden states. Only a classifier adds the pooler.
template <class P>
struct Bert {
  Embeddings<P> embeddings;
  Encoder<P> encoder;
  std::optional<Pooler<P>> pooler;
  WEFT_MODULE(Bert, embeddings, encoder, pooler);

  explicit Bert(const Config& c) : embeddings(c) {
    for (Index k = 0; k < c.num_hidden_layers; ++k) encoder.layer.emplace_back(c);
    initialise(*this, c);
  }

  auto operator()(const Tokens& tokens) const {
    const auto mask = tokens.mask.defined() ? rearrange<"b n -> b 1 1 n">(tokens.mask) : Tensor<bool>();
    return encoder(embeddings(tokens), mask);
  }
};

template <class P>
struct Transform {
  nn::Linear<P> dense;
  Activation activation;
  nn::LayerNorm<P> LayerNorm;
  WEFT_FIELDS(Transform, dense, activation, LayerNorm);

  auto operator()(const auto& x) const { return LayerNorm(activate(dense(x), activation)); }
};

/// Hidden states to a score for each word of the vocabulary.
template <class P>
struct Predictions {
  /// The name that files give the decoder's bias.
  decltype(nn::Linear<P>::bias) bias;
  Transform<P> transform;
  nn::Linear<P> decoder;
  WEFT_MODULE(Predictions, bias, transform, decoder);

  explicit Predictions(const Config& c)
      : transform{{c.hidden_size, c.hidden_size}, c.hidden_act, {c.hidden_size, {.eps = c.layer_norm_eps}}},
        decoder(c.hidden_size, c.vocab_size) {
    tie_weights(bias, decoder.bias);
    initialise(transform, c);
    nn::init::zeros_(bias);
  }

  auto operator()(const auto& x) const { return decoder(transform(x)); }
};

template <class P>
struct Heads {
  Predictions<P> predictions;
  WEFT_FIELDS(Heads, predictions);
};

/// The label of a place that has nothing to predict.
inline constexpr i64 no_label = -100;

/// What to predict, each tensor (batch, count). A sequence with fewer words to predict fills up with `no_label`.
struct Targets {
  Tensor<i64> positions, labels;
  WEFT_FIELDS(Targets, positions, labels);
};

template <class T>
struct MaskedLMOutput {
  /// There if targets were given.
  std::optional<Tensor<T>> loss;
  /// (batch, length, vocab_size), or (batch, count, vocab_size) for chosen positions.
  Tensor<T> logits;
  WEFT_FIELDS(MaskedLMOutput, loss, logits);
};

/// transformers' BertForMaskedLM. The decoder's weight is the table of word embeddings.
template <class P>
struct MaskedLM {
  using Output = MaskedLMOutput<ElementOf<P>>;

  Bert<P> bert;
  Heads<P> cls;
  WEFT_MODULE(MaskedLM, bert, cls);

  explicit MaskedLM(const Config& c) : bert(c), cls{Predictions<P>(c)} {
    tie_weights(cls.predictions.decoder.weight, bert.embeddings.word_embeddings.weight);
  }

  Output operator()(const Tokens& tokens) const { return {{}, cls.predictions(bert(tokens))}; }

  /// Scores only `positions`, (batch, count). At 15% of the words, that saves a sixth of BERT base's work.
  Output operator()(const Tokens& tokens, const Tensor<i64>& positions) const {
    return {{}, cls.predictions(take_along_dim(bert(tokens), unsqueeze(positions, 2), 1))};
  }

  Output operator()(const Tokens& tokens, const Targets& targets) const {
    const auto logits = (*this)(tokens, targets.positions).logits;
    return {cross_entropy(flatten(logits, 0, 1), flatten(targets.labels), {.ignore_index = no_label}), logits};
  }
};

/// transformers' BertForSequenceClassification: tokens to logits, (batch, classes).
template <class P>
struct Classifier {
  Bert<P> bert;
  nn::Dropout dropout;
  nn::Linear<P> classifier;
  WEFT_MODULE(Classifier, bert, dropout, classifier);

  Classifier(const Config& c, Index classes)
      : bert(c), dropout{c.classifier_dropout}, classifier(c.hidden_size, classes) {
    bert.pooler = Pooler<P>{{c.hidden_size, c.hidden_size}};
    initialise(std::tie(bert.pooler, classifier), c);
  }

  auto operator()(const Tokens& tokens) const { return classifier(dropout((*bert.pooler)(bert(tokens)))); }
};

}  // namespace examples::bert
