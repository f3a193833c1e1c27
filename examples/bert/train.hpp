#pragma once

#include <algorithm>
#include <cstdio>

#include "bert/batches.hpp"
#include "bert/fit.hpp"
#include "bert/text_file.hpp"
#include "bert/weights.hpp"

namespace examples::bert {

/// A file's tokens, cut into sequences of `length` wherever its lines end. Each has a word to predict.
inline std::vector<Ids> read_sequences(const std::filesystem::path& path, const WordPiece& tokenizer, Index length) {
  const std::string content = read_text(path);
  std::vector<Ids> sequences(1);
  for (const std::string_view line : lines_of(content)) {
    for (const i64 id : tokenizer.encode(line)) {
      if (std::ssize(sequences.back()) == length - 2) sequences.emplace_back();
      sequences.back().push_back(id);
    }
  }
  const auto is_special = [&](i64 id) { return tokenizer.is_special(id); };
  std::erase_if(sequences, [&](const Ids& ids) { return std::ranges::all_of(ids, is_special); });
  if (sequences.empty()) fail(path, " has no words that the model knows.");
  for (Ids& ids : sequences) ids = tokenizer.enclose(std::move(ids), length);
  return sequences;
}

/// Continues masked-language training on a text file.
inline void train_on_text(const Options& options) {
  const Pretrained pretrained = open_pretrained(options.model);
  const WordPiece& tokenizer = pretrained.tokenizer;
  const auto sequences = read_sequences(options.data, tokenizer, sequence_length(options, pretrained.config));
  const Split split = split_samples(std::ssize(sequences));

  auto model = empty_masked_lm(pretrained);
  StateDict weights = read_weights(pretrained);
  start_if_absent("cls.predictions.", model, weights, pretrained.config);
  load_weights(model, std::move(weights), pretrained);
  prepare_model_folder(options.out, options.overwrite);

  const auto loss_of = [&](const Tensor<i64>& samples, Generator& generator) {
    const auto [tokens, targets] = masked_batch_of(pick(sequences, samples), tokenizer, generator);
    return *model(tokens, targets).loss;
  };
  const auto report = [&](const char* when) {
    if (split.held_out.numel() == 0 || stop_signal != 0) return;
    Generator same_masks(options.seed);
    const auto measure = [&](const Tensor<i64>& samples) { return loss_of(samples, same_masks).item(); };
    std::printf("held-out loss %s: %.4f\n", when, held_out_mean(model, split, options, measure));
    std::fflush(stdout);
  };

  say("Training on ", split.training.numel(), " sequences, with ", split.held_out.numel(), " more held out.");
  report("before");
  const StopRequests stop_requests;
  fit(model, split, options, [&](const Tensor<i64>& samples) { return loss_of(samples, default_generator()); });
  save_trained(model, pretrained, {}, options);
  report("after");
}

}  // namespace examples::bert
