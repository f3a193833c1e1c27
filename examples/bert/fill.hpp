#pragma once

#include <algorithm>
#include <cstdio>
#include <utility>

#include "bert/batches.hpp"
#include "bert/json_output.hpp"
#include "bert/options.hpp"
#include "bert/weights.hpp"

namespace examples::bert {

inline Ids places_of(i64 id, const Ids& ids) {
  Ids places;
  for (Index at = 0; at < std::ssize(ids); ++at) {
    if (ids[at] == id) places.push_back(at);
  }
  return places;
}

inline void print_likeliest(const Tensor<float>& logits, const WordPiece& tokenizer, Index count) {
  // A model may have rows to spare, which are no words.
  const auto [chances, words] =
      topk(slice(softmax(logits, 0), 0, 0, tokenizer.size()), std::min(count, tokenizer.size()));
  for (Index k = 0; k < words.numel(); ++k) {
    std::printf("%.4f  %s\n", select(chances, 0, k).item(), tokenizer.piece(select(words, 0, k).item()).c_str());
  }
}

/// Prints the likeliest words for each [MASK], with their probabilities.
inline void fill_masks(const Options& options) {
  const Pretrained pretrained = open_pretrained(options.model);
  const WordPiece& tokenizer = pretrained.tokenizer;
  const Index most = pretrained.config.max_position_embeddings;
  std::vector<Ids> sequences;
  for (const std::string& sentence : options.texts) {
    const Ids& ids = sequences.emplace_back(tokenizer.enclose(tokenizer.encode(sentence), INT64_MAX));
    const std::string which = options.texts.size() == 1 ? "the text" : text("text ", sequences.size());
    if (std::ssize(ids) > most) fail(which, " has ", ids.size(), " tokens, and the model takes at most ", most, ".");
    if (std::ranges::count(ids, tokenizer.mask) == 0) {
      fail(which, " has no ", tokenizer.piece(tokenizer.mask), ". Write it so, and put the whole text in quotes.");
    }
  }

  auto model = empty_masked_lm(pretrained);
  const StateDict weights = read_weights(pretrained);
  if (sub_dict(weights, "cls.predictions").empty()) {
    fail("the model '", options.model, "' has no head that predicts words. `train` can give it one.");
  }
  load_weights(model, weights, pretrained);
  eval(model);
  const NoGrad inference;

  constexpr std::size_t batch_size = 16;
  bool is_first = true;
  for (std::size_t at = 0; at < sequences.size(); at += batch_size) {
    const std::vector<Ids> batch(sequences.begin() + at,
                                 sequences.begin() + std::min(at + batch_size, sequences.size()));
    std::vector<Ids> places;
    places.reserve(batch.size());
    for (const Ids& ids : batch) places.push_back(places_of(tokenizer.mask, ids));
    const Tensor<float> logits = checked_finite(model(batch_of(batch, tokenizer), padded(places, 0)).logits);
    for (std::size_t row = 0; row < batch.size(); ++row) {
      for (std::size_t k = 0; k < places[row].size(); ++k) {
        const Tensor<float> scores = to_layout<contiguous>(select(select(logits, 0, row), 0, k));
        if (options.logits) {
          say(json_numbers(scores.to_vector()));
        } else {
          if (!std::exchange(is_first, false)) say("");
          print_likeliest(scores, tokenizer, options.top);
        }
      }
    }
  }
}

}  // namespace examples::bert
