#include "bert/pretrained.hpp"

#include <algorithm>
#include <set>

#include "bert/settings.hpp"
#include "hub/hub.hpp"

namespace examples::bert {
namespace {

constexpr std::int64_t most_words = 1 << 24;

Settings optional_settings(const std::string& source, const std::string& file) {
  const auto path = optional_model_file(source, file);
  return path ? Settings::read(*path) : Settings{file};
}

Activation activation_of(const Settings& settings) {
  const std::string name = settings.word("hidden_act", "gelu");
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::gelu_tanh;
  if (name != "relu") settings.reject("hidden_act", "gelu, gelu_new, gelu_pytorch_tanh or relu");
  return Activation::relu;
}

Config config_of(const Settings& settings) {
  for (const auto& [key, only] : {std::pair("model_type", "bert"), {"position_embedding_type", "absolute"}}) {
    if (settings.word(key, only) != only) settings.reject(key, "\"", only, "\"");
  }
  if (settings.flag("is_decoder", false)) settings.reject("is_decoder", "false");
  Config c;
  settings.read_number("vocab_size", c.vocab_size, 1, most_words);
  settings.read_number("hidden_size", c.hidden_size, 1, 1 << 16);
  settings.read_number("num_hidden_layers", c.num_hidden_layers, 1, 1024);
  settings.read_number("num_attention_heads", c.num_attention_heads, 1, c.hidden_size);
  settings.read_number("intermediate_size", c.intermediate_size, 1, 1 << 20);
  settings.read_number("max_position_embeddings", c.max_position_embeddings, 3, 1 << 20);
  settings.read_number("type_vocab_size", c.type_vocab_size, 1, 1 << 16);
  settings.read_number("pad_token_id", c.pad_token_id, 0, c.vocab_size - 1);
  settings.read_number("hidden_dropout_prob", c.hidden_dropout_prob, 0, 1);
  settings.read_number("attention_probs_dropout_prob", c.attention_probs_dropout_prob, 0, 1);
  c.classifier_dropout = c.hidden_dropout_prob;
  settings.read_number("classifier_dropout", c.classifier_dropout, 0, 1);
  settings.read_number("layer_norm_eps", c.layer_norm_eps, 0, 1);
  settings.read_number("initializer_range", c.initializer_range, 0, 100);
  c.hidden_act = activation_of(settings);
  if (c.hidden_size % c.num_attention_heads != 0) {
    settings.reject("num_attention_heads", "a divisor of 'hidden_size', ", c.hidden_size);
  }
  return c;
}

std::vector<std::string> labels_of(const Settings& config) {
  // transformers leaves its default out of the file.
  if (!config.has("id2label")) return {"LABEL_0", "LABEL_1"};
  const Settings names = config.part("id2label");
  std::vector<std::string> labels(names.values.size());
  for (std::size_t id = 0; id < labels.size(); ++id) {
    if (!names.has(text(id))) config.reject("id2label", "a label for each number from 0 on");
    const auto& label = names.values.at(text(id));
    labels[id] = label.is_string() ? label.get<std::string>() : label.dump();
  }
  return labels;
}

WordPieceOptions word_piece_options(const Settings& settings) {
  WordPieceOptions options;
  options.lower_case = settings.flag("do_lower_case", true);
  options.strip_accents = settings.flag("strip_accents", options.lower_case);
  options.split_ideographs = settings.flag("tokenize_chinese_chars", true);
  const auto read_token = [&](const std::string& key, std::string& token) {
    const bool is_record = settings.has(key) && settings.values.at(key).is_object();
    token = is_record ? settings.part(key).word("content", token) : settings.word(key, token);
  };
  read_token("pad_token", options.pad);
  read_token("unk_token", options.unknown);
  read_token("cls_token", options.start);
  read_token("sep_token", options.end);
  read_token("mask_token", options.mask);
  // Such as BertJapaneseTokenizer, which would read the same files and cut words elsewhere.
  const std::string kind = settings.word("tokenizer_class", "BertTokenizer");
  if (kind.starts_with("Bert") && !kind.starts_with("BertTokenizer"))
    settings.reject("tokenizer_class", "BertTokenizer");
  return options;
}

/// The vocabulary in a tokenizer.json. Its added tokens go to `options` too.
std::vector<std::string> vocabulary_of(const Settings& tokenizer, WordPieceOptions& options) {
  const Settings model = tokenizer.part("model"), pieces = model.part("vocab"), added = tokenizer.part("added_tokens");
  if (model.word("type", "WordPiece") != "WordPiece") model.reject("type", "\"WordPiece\"");
  std::vector<std::string> vocabulary;
  const auto place = [&](const Settings& owner, const std::string& key, const std::string& piece) {
    if (!owner.has(key)) owner.reject(key, "an id");
    std::size_t id = 0;
    owner.read_number(key, id, 0, most_words);
    vocabulary.resize(std::max(vocabulary.size(), id + 1));
    vocabulary[id] = piece;
  };
  for (const auto& entry : pieces.values.items()) place(pieces, entry.key(), entry.key());
  for (const auto& entry : added.values) {
    const Settings token{tokenizer.file, entry};
    if (token.flag("single_word", false)) token.reject("single_word", "false");
    place(token, "id", token.word("content"));
    options.added.push_back({token.word("content"), token.flag("normalized", false)});
  }
  return vocabulary;
}

/// Notes in `files` what it has read.
WordPiece open_tokenizer(const std::string& source, bool lower_case, std::map<std::string, std::string>& files) {
  const auto keep = [&](const std::string& name) {
    const auto path = optional_model_file(source, name);
    if (path) files[name] = read_text(*path);
    return path.has_value();
  };
  keep("tokenizer_config.json");
  const Settings settings = optional_settings(source, "tokenizer_config.json");
  WordPieceOptions options = word_piece_options(settings);
  options.lower_case |= lower_case;

  // transformers 5 saves only tokenizer.json, and in any release only that file says all about added tokens.
  constexpr std::size_t usual_tokens = 5;
  const bool has_added = !optional_settings(source, "added_tokens.json").values.empty() ||
                         settings.part("added_tokens_decoder").values.size() > usual_tokens ||
                         !settings.part("additional_special_tokens").values.empty() ||
                         !settings.part("extra_special_tokens").values.empty();
  std::vector<std::string> vocabulary;
  if (!has_added && keep("vocab.txt")) {
    for (const std::string_view line : lines_of(files.at("vocab.txt"))) vocabulary.emplace_back(line);
    while (!vocabulary.empty() && vocabulary.back().empty()) vocabulary.pop_back();
  } else if (keep("tokenizer.json")) {
    vocabulary = vocabulary_of(Settings::read(model_file(source, "tokenizer.json")), options);
  } else {
    fail("the model '", source, "' has ", has_added ? "added tokens" : "no vocab.txt", ", and no tokenizer.json.");
  }
  const auto has_capital = [](const std::string& piece) {
    return !piece.empty() && piece[0] >= 'A' && piece[0] <= 'Z';
  };
  if (!settings.has("do_lower_case") && !lower_case && std::ranges::count_if(vocabulary, has_capital) >= 26) {
    warn(
        "Text is lower-cased, as in transformers, though the vocabulary has capitals. If the model is cased, put "
        R"({"do_lower_case": false} in its tokenizer_config.json.)");
  }
  return WordPiece(std::move(vocabulary), std::move(options));
}

Pooling pooling_of(const Settings& settings) {
  // Old files have a flag for each mode, and new ones its name.
  std::string mode = settings.word("pooling_mode");
  for (const auto& entry : settings.values.items()) {
    constexpr std::string_view prefix = "pooling_mode_";
    if (!entry.key().starts_with(prefix) || !settings.flag(entry.key(), false)) continue;
    mode += text(mode.empty() ? "" : " and ", entry.key().substr(prefix.size()));
  }
  if (mode == "mean" || mode == "mean_tokens") return Pooling::mean;
  if (mode == "cls" || mode == "cls_token") return Pooling::first;
  if (mode == "max" || mode == "max_tokens") return Pooling::max;
  fail(settings.file, " pools by '", mode, "', expected one of mean, cls and max.");
}

}  // namespace

Pretrained open_pretrained(const std::string& source, bool lower_case) {
  const Settings settings = Settings::read(model_file(source, "config.json"));
  const Config config = config_of(settings);
  std::map<std::string, std::string> files{{"config.json", settings.values.dump()}};
  WordPiece tokenizer = open_tokenizer(source, lower_case, files);
  if (tokenizer.size() > config.vocab_size) {
    settings.reject("vocab_size", "at least the ", tokenizer.size(), " entries of the vocabulary");
  }
  return {source,
          config,
          std::move(tokenizer),
          labels_of(settings),
          settings.flag("tie_word_embeddings", true),
          settings.word("problem_type", "single_label_classification") == "single_label_classification",
          std::move(files)};
}

std::vector<std::filesystem::path> weight_files(const std::string& source) {
  if (const auto whole = optional_model_file(source, "model.safetensors")) return {*whole};
  const auto index = optional_model_file(source, "model.safetensors.index.json");
  if (!index) {
    fail("found no model.safetensors for '", source,
         "'. If it has a pytorch_model.bin, load that with transformers and call save_pretrained.");
  }
  const Settings shard_of = Settings::read(*index).part("weight_map");
  std::set<std::filesystem::path> shards;
  for (const auto& entry : shard_of.values.items()) shards.insert(model_file(source, shard_of.word(entry.key())));
  return {shards.begin(), shards.end()};
}

std::string config_with_head(const Pretrained& pretrained, const std::vector<std::string>& labels) {
  auto config = nlohmann::json::parse(pretrained.files.at("config.json"));
  for (const char* key : {"id2label", "label2id", "num_labels", "_num_labels", "problem_type", "_name_or_path"}) {
    config.erase(key);
  }
  config["model_type"] = "bert";
  config["architectures"] = {labels.empty() ? "BertForMaskedLM" : "BertForSequenceClassification"};
  config["dtype"] = config["torch_dtype"] = "float32";
  for (std::size_t id = 0; id < labels.size(); ++id) {
    config["id2label"][text(id)] = labels[id];
    config["label2id"][labels[id]] = id;
  }
  return config.dump(2) + "\n";
}

SentenceSettings sentence_settings(const std::string& source) {
  SentenceSettings result;
  // A tokenizer without a limit has 1e30 here.
  const Settings tokenizer = optional_settings(source, "tokenizer_config.json");
  if (tokenizer.part("model_max_length").values.is_number_integer()) {
    tokenizer.read_number("model_max_length", result.length, 3, INT64_MAX / 2);
  }
  const Settings modules = optional_settings(source, "modules.json");
  if (modules.values.empty())
    warn("The model has no modules.json, so a vector is the plain mean of the hidden states.");
  for (const auto& entry : modules.values) {
    const Settings step{modules.file, entry};
    const std::string type = step.word("type"), folder = step.word("path");
    if (type.ends_with(".Transformer") && folder.empty()) {
      const Settings encoder = optional_settings(source, "sentence_bert_config.json");
      encoder.read_number("max_seq_length", result.length, 3, INT64_MAX / 2);
      result.lower_case = encoder.flag("do_lower_case", false);
    } else if (type.ends_with(".Pooling")) {
      result.pooling = pooling_of(Settings::read(model_file(source, folder + "/config.json")));
    } else if (type.ends_with(".Normalize")) {
      result.normalise = true;
    } else {
      step.reject("type", "a Transformer in the model's own folder, Pooling or Normalize");
    }
  }
  return result;
}

}  // namespace examples::bert
