#pragma once

#include <algorithm>
#include <cstdio>
#include <set>

#include "bert/batches.hpp"
#include "bert/csv.hpp"
#include "bert/fit.hpp"
#include "bert/weights.hpp"

namespace examples::bert {

/// The classes that occur in a column, in order.
inline std::vector<std::string> classes_in(const std::vector<std::string>& labels, const Options& options) {
  const std::set<std::string> classes(labels.begin(), labels.end());
  if (classes.size() < 2 || classes.size() > 10'000) {
    fail(options.data, " has ", classes.size(), " different ", classes.size() == 1 ? "label" : "labels",
         " in the column '", options.label_column, "', expected from 2 to 10000.");
  }
  return {classes.begin(), classes.end()};
}

/// Fine-tunes a classifier on a CSV file of texts and their labels.
inline void train_classifier(const Options& options) {
  const auto columns = read_columns(options.data, {options.text_column, options.label_column});
  const std::vector<std::string>&texts = columns[0], &labels = columns[1];
  std::vector<std::string> classes = classes_in(labels, options);

  const Pretrained pretrained = open_pretrained(options.model);
  const WordPiece& tokenizer = pretrained.tokenizer;
  const Index length = sequence_length(options, pretrained.config);
  StateDict weights = read_weights(pretrained);
  // A model that already tells these classes apart goes on from there.
  if (std::ranges::is_permutation(classes, pretrained.labels)) {
    classes = pretrained.labels;
  } else {
    std::erase_if(weights, [](const auto& entry) { return entry.first.starts_with("classifier."); });
  }
  auto model = empty_model<Classifier<float>>(pretrained.config, std::ssize(classes));
  for (const char* part : {"bert.pooler.", "classifier."}) start_if_absent(part, model, weights, pretrained.config);
  load_weights(model, std::move(weights), pretrained);
  prepare_model_folder(options.out, options.overwrite);

  std::vector<Ids> sequences;
  Ids answers;
  Index cut_off = 0;
  for (std::size_t row = 0; row < texts.size(); ++row) {
    const Ids ids = tokenizer.encode(texts[row]);
    cut_off += std::ssize(ids) + 2 > length ? 1 : 0;
    sequences.push_back(tokenizer.enclose(ids, length));
    answers.push_back(std::ranges::find(classes, labels[row]) - classes.begin());
  }
  const Split split = split_samples(std::ssize(texts));
  say("Training on ", split.training.numel(), " rows of ", classes.size(), " classes, with ", split.held_out.numel(),
      " more held out.", cut_off > 0 ? text(" Texts cut off at ", length, " tokens: ", cut_off, ".") : "");
  // So that a label which is spelt in two ways shows.
  for (std::size_t id = 0; id < std::min<std::size_t>(classes.size(), 20); ++id) {
    say("  '", classes[id], "': ", std::ranges::count(labels, classes[id]), " rows");
  }

  const auto logits_of = [&](const Tensor<i64>& rows) { return model(batch_of(pick(sequences, rows), tokenizer)); };
  const StopRequests stop_requests;
  fit(model, split, options,
      [&](const Tensor<i64>& rows) { return cross_entropy(logits_of(rows), tensor(pick(answers, rows))); });
  save_trained(model, pretrained, classes, options);

  if (split.held_out.numel() == 0 || stop_signal != 0) return;
  const auto accuracy = [&](const Tensor<i64>& rows) {
    return mean(cast<float>(argmax(logits_of(rows), 1) == tensor(pick(answers, rows)))).item();
  };
  std::printf("held-out accuracy: %.3f\n", held_out_mean(model, split, options, accuracy));
}

/// Prints a classifier's likeliest label for each text, with its probability.
inline void predict_labels(const Options& options) {
  const Pretrained pretrained = open_pretrained(options.model);
  const WordPiece& tokenizer = pretrained.tokenizer;
  const StateDict weights = read_weights(pretrained);
  if (!weights.contains("classifier.weight") || !weights.contains("bert.pooler.dense.weight") ||
      pretrained.labels.size() < 2) {
    fail("the model '", options.model, "' is no classifier of whole texts. `classify` makes one.");
  }
  if (!pretrained.picks_one_label) {
    fail("the model '", options.model, "' has a 'problem_type' other than single_label_classification.");
  }
  auto model = empty_model<Classifier<float>>(pretrained.config, std::ssize(pretrained.labels));
  load_weights(model, weights, pretrained);
  eval(model);
  const NoGrad inference;
  for (const std::string& sentence : options.texts) {
    const Ids ids = tokenizer.enclose(tokenizer.encode(sentence), pretrained.config.max_position_embeddings);
    const auto [chance, label] = topk(softmax(checked_finite(model(batch_of({ids}, tokenizer))), 1), 1);
    std::printf("%.4f  %s\n", chance.item(), pretrained.labels.at(label.item()).c_str());
  }
}

}  // namespace examples::bert
