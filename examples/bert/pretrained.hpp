#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "bert/config.hpp"
#include "bert/word_piece.hpp"

// What a model's JSON files and vocabulary say.
namespace examples::bert {

/// A model's folder, but for the weights.
struct Pretrained {
  /// A folder, or a name on the hub.
  std::string source;
  Config config;
  WordPiece tokenizer;
  /// A classifier's classes, in the order of its logits.
  std::vector<std::string> labels;
  bool ties_decoder;
  /// False for regression, and where a text can have several labels.
  bool picks_one_label;
  /// The contents of config.json and of the tokenizer's files, by name.
  std::map<std::string, std::string> files;
};

/// Every file that can tell transformers how to tokenize.
inline constexpr const char* tokenizer_files[] = {"vocab.txt", "tokenizer.json", "tokenizer_config.json",
                                                  "added_tokens.json", "special_tokens_map.json"};

/// `lower_case` has it lower-case text even if the tokenizer's own files do not.
Pretrained open_pretrained(const std::string& source, bool lower_case = false);

/// model.safetensors, or its shards, which are read one by one since they may hold more than their index lists.
std::vector<std::filesystem::path> weight_files(const std::string& source);

/// The config.json of the same encoder under another head: a classifier's if there are `labels`, or else a masked LM's.
std::string config_with_head(const Pretrained& pretrained, const std::vector<std::string>& labels);

enum class Pooling { mean, first, max };

/// What sentence-transformers does around the encoder. The defaults are for a model that has none of its files.
struct SentenceSettings {
  Pooling pooling = Pooling::mean;
  bool normalise = false, lower_case = false;
  std::int64_t length = INT64_MAX;
};

SentenceSettings sentence_settings(const std::string& source);

}  // namespace examples::bert
