#include <map>
#include <string>
#include <thread>

#include "bert/embedder.hpp"
#include "examples/bert_fixtures.hpp"

namespace examples::bert::model_test {

using namespace fixtures;

void add_sentence_files(const ModelCopy& model, const std::string& pooling, const std::string& last_step = "") {
  const std::string more =
      last_step.empty() ? "" : text(R"(, {"type": "sentence_transformers.models.)", last_step, "\"}");
  write_file(model / "modules.json", R"([{"path": "", "type": "sentence_transformers.models.Transformer"},
      {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"})" +
                                         more + "]");
  write_file(model / "sentence_bert_config.json", R"({"max_seq_length": 12})");
  std::filesystem::create_directory(model / "1_Pooling");
  write_file(model / "1_Pooling/config.json", pooling);
}

TEST_CASE("BERT's logits, loss and gradients on a padded batch are those of transformers", "[bert]") {
  const Pretrained pretrained = open_pretrained(tiny_model);
  const WordPiece& tokenizer = pretrained.tokenizer;
  auto model = empty_masked_lm(pretrained);
  load_weights(model, read_weights(pretrained), pretrained);
  eval(model);
  std::vector<Ids> sequences;
  for (const std::string& sentence : stored_facts().at("sentences").get<Strings>()) {
    sequences.push_back(tokenizer.enclose(tokenizer.encode(sentence), 24));
  }
  const StateDict stored = stored_values();
  Tokens tokens = batch_of(sequences, tokenizer);
  const MaskedLMOutput<float> everywhere = model(tokens);
  CHECK(!everywhere.loss);
  CHECK(largest_error(everywhere.logits.to_vector(), stored.at("logits").as<float>().to_vector()) < 1e-5);

  tokens.types = stored.at("types").as<i64>();
  const auto loss = *model(tokens, Targets{stored.at("positions").as<i64>(), stored.at("labels").as<i64>()}).loss;
  CHECK(std::abs(loss.item() - stored.at("loss").as<float>().item()) < 1e-5);
  loss.backward();
  REQUIRE(named_parameters(model).size() == sub_dict(stored, "grad").size());
  for (const auto& [name, parameter] : named_parameters(model)) {
    INFO(name);
    CHECK(largest_error(parameter.grad().as<float, strided>().to_vector(),
                        stored.at("grad." + name).as<float>().to_vector()) < 1e-5);
  }
}

TEST_CASE("embeddings are those of sentence-transformers under each kind of pooling", "[bert]") {
  const Strings sentences = stored_facts().at("sentences");
  for (const auto& [name, pooling] : std::map<std::string, std::string>{
           {"mean", R"({"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true})"},
           {"cls", R"({"pooling_mode": "cls"})"},
           {"max", R"({"pooling_mode_max_tokens": true})"}}) {
    const ModelCopy model;
    add_sentence_files(model, pooling, name == "mean" ? "Normalize" : "");
    INFO(name);
    CHECK(largest_error(Embedder(model.folder)(sentences).to_vector(),
                        stored_values().at(name).as<float>().to_vector()) < 1e-5);
  }
  const ModelCopy model;
  add_sentence_files(model, R"({"pooling_mode": "lasttoken"})");
  check_refused("pools by 'lasttoken'", [&] { Embedder{model.folder}; });
  add_sentence_files(model, R"({"pooling_mode": "mean"})", "Dense");
  check_refused("models.Dense", [&] { Embedder{model.folder}; });
}

TEST_CASE("threads that share an Embedder get what each would get alone", "[bert]") {
  const Embedder embedder(tiny_model);
  const Strings sentences = stored_facts().at("sentences");
  const auto embed = [&](std::size_t k) { return embedder(std::span(sentences).subspan(k % 3)).to_vector(); };
  const std::vector<float> alone[] = {embed(0), embed(1), embed(2)};
  std::vector<int> agreed(8);
  {
    std::vector<std::jthread> threads(agreed.size());
    for (std::size_t t = 0; t < agreed.size(); ++t) {
      threads[t] = std::jthread([&, t] {
        for (std::size_t k = t; k < t + 50; ++k) agreed[t] += embed(k) == alone[k % 3] ? 1 : 0;
      });
    }
  }
  CHECK(agreed == std::vector<int>(8, 50));
}

TEST_CASE("weights load under new names, without a prefix and in shards", "[bert]") {
  const Strings sentences = stored_facts().at("sentences");
  const ModelCopy model;
  StateDict shards[2];
  json index;
  for (const auto& [name, value] : sub_dict(read_weights(open_pretrained(tiny_model)), "bert")) {
    const int shard = name.ends_with(".bias") ? 1 : 0;
    shards[shard][name] = value;
    index["weight_map"][name] = text(shard, ".safetensors");
  }
  REQUIRE(shards[1].contains("embeddings.LayerNorm.bias"));
  shards[0]["embeddings.position_ids"] = arange(24);
  std::filesystem::remove(model / "model.safetensors");
  check_refused("found no model.safetensors", [&] { Embedder{model.folder}; });
  write_file(model / "model.safetensors.index.json", index.dump());
  save_safetensors(model / "0.safetensors", shards[0]);
  check_refused("has no 1.safetensors", [&] { Embedder{model.folder}; });
  save_safetensors(model / "1.safetensors", shards[1]);
  CHECK(Embedder(model.folder)(sentences).to_vector() == Embedder(tiny_model)(sentences).to_vector());
}

TEST_CASE("a config that is wrong, or does not fit its weights, is refused", "[bert]") {
  const ModelCopy model;
  for (const auto& [change, words] : std::map<std::string, std::string>{
           {R"({"hidden_size": 60000})",
            "does not fit its weights: bert.embeddings.LayerNorm.bias has shape [12], expected [60000]"},
           {R"({"num_hidden_layers": 1})", "does not fit its weights: it has no place for bert.encoder.layer.1."},
           {R"({"num_hidden_layers": 3})", "does not fit its weights: they lack bert.encoder.layer.2."},
           {R"({"num_attention_heads": 5})", "'num_attention_heads' is 5, expected a divisor of 'hidden_size', 12"},
           {R"({"vocab_size": 50})", "'vocab_size' is 50, expected at least"},
           {R"({"hidden_size": "12"})", "'hidden_size' is \"12\", expected a whole number"},
           {R"({"hidden_dropout_prob": 1.5})", "expected a number from 0 to 1"},
           {R"({"hidden_act": "silu"})", "'hidden_act' is \"silu\""},
           {R"({"model_type": "roberta"})", "'model_type' is \"roberta\", expected \"bert\""},
           {R"({"position_embedding_type": "relative_key"})", "expected \"absolute\""},
           {R"({"is_decoder": true})", "'is_decoder' is true"}}) {
    model.configure(change);
    check_refused(words, [&] { Embedder{model.folder}; });
  }
  for (const auto& [content, words] :
       std::map<std::string, std::string>{{"{\n\"a\": 1,\n}", "is not valid JSON: parse error at line 3"},
                                          {"[]", "expected an object"},
                                          {std::string(100'000, '['), "nests more than 64"}}) {
    write_file(model / "config.json", content);
    check_refused(words, [&] { Embedder{model.folder}; });
  }
  model.configure(R"({"tie_word_embeddings": false})");
  check_refused("expected a tied decoder", [&] { empty_masked_lm(open_pretrained(model.folder)); });
  std::filesystem::resize_file(model / "model.safetensors", 20'000);
  check_refused("is truncated", [&] { Embedder{model.folder}; });
  write_file(model / "added_tokens.json", R"({"catdog": 120})");
  check_refused("has added tokens, and no tokenizer.json", [&] { Embedder{model.folder}; });
}

TEST_CASE("masking chooses 15% of the words, and hides 80% of those", "[bert]") {
  const WordPiece tokenizer = open_pretrained(tiny_model).tokenizer;
  constexpr i64 word = 50;
  std::vector<Ids> sequences(200, tokenizer.enclose(Ids(100, word), 102));
  sequences.push_back({tokenizer.start, tokenizer.unknown, word, tokenizer.end});
  Generator generator(1);
  const auto [tokens, targets] = masked_batch_of(sequences, tokenizer, generator);
  REQUIRE(targets.labels.shape() == Shape{201, 15});
  const Ids ids = tokens.ids.to_vector(), positions = targets.positions.to_vector(),
            labels = targets.labels.to_vector();
  CHECK(std::ranges::count(labels, word) == 3001);
  CHECK(std::ranges::count(labels, no_label) == 14);
  Ids restored = ids, shown;
  for (std::size_t k = 0; k < 3001; ++k) shown.push_back(std::exchange(restored[k / 15 * 102 + positions[k]], word));
  CHECK(restored == padded(sequences, tokenizer.pad).to_vector());
  CHECK(std::abs(std::ranges::count(shown, tokenizer.mask) - 2400) < 90);
  CHECK(std::abs(std::ranges::count(shown, word) - 300) < 70);
}

}  // namespace examples::bert::model_test
