#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "bert/batches.hpp"
#include "bert/weights.hpp"

namespace examples::bert {

/// Turns texts into vectors, as sentence-transformers does. A call changes nothing, so threads can share one.
class Embedder {
 public:
  explicit Embedder(const std::string& source)
      : settings_(sentence_settings(source)),
        pretrained_(open_pretrained(source, settings_.lower_case)),
        model_{empty_model<Bert<float>>(pretrained_.config)} {
    load_weights(model_, read_weights(pretrained_), pretrained_);
    eval(model_);
  }

  /// The most tokens that count. The rest of a text is cut off.
  Index length() const { return std::min(settings_.length, pretrained_.config.max_position_embeddings); }

  bool cuts_off(const std::string& sentence) const {
    return std::ssize(pretrained_.tokenizer.encode(sentence)) + 2 > length();
  }

  /// (texts, hidden_size).
  Tensor<float> operator()(std::span<const std::string> texts) const {
    const NoGrad inference;  // a mode belongs to its thread
    const WordPiece& tokenizer = pretrained_.tokenizer;
    std::vector<Ids> sequences;
    for (const std::string& sentence : texts)
      sequences.push_back(tokenizer.enclose(tokenizer.encode(sentence), length()));
    const Tokens tokens = batch_of(sequences, tokenizer);
    const Tensor<float> pooled = checked_finite(pool(model_.bert(tokens), unsqueeze(tokens.mask, 2)));
    return settings_.normalise ? normalize(pooled) : pooled;
  }

 private:
  struct Model {
    Bert<float> bert;
    WEFT_FIELDS(Model, bert);
  };

  Tensor<float> pool(const Tensor<float>& hidden, const auto& is_token) const {
    if (settings_.pooling == Pooling::first) return to_layout<contiguous>(select(hidden, 1, 0));
    if (settings_.pooling == Pooling::max)
      return amax(where(is_token, hidden, std::numeric_limits<float>::lowest()), {1});
    return sum(where(is_token, hidden, 0), {1}) / sum(cast<float>(is_token), {1});
  }

  SentenceSettings settings_;
  Pretrained pretrained_;
  Model model_;
};

}  // namespace examples::bert
