#include <string>

#include "bert/pretrained.hpp"
#include "bert/text_file.hpp"
#include "examples/bert_fixtures.hpp"

namespace examples::bert::program_test {

using namespace fixtures;

/// What a run that must succeed prints.
std::string run(const Strings& arguments) {
  const test::Outcome outcome = test::run_example("bert", arguments);
  CAPTURE(outcome.output);
  REQUIRE(outcome.status == 0);
  return outcome.output;
}

void check_fails(const Strings& arguments, int status, const std::string& words) {
  const test::Outcome outcome = test::run_example("bert", arguments);
  CHECK(outcome.status == status);
  check_says(outcome.output, words);
}

Strings lines_in(const std::string& output) {
  const auto lines = lines_of(output);
  return {lines.begin(), lines.end()};
}

double number_after(const std::string& label, const std::string& output) {
  return std::stod(output.substr(output.find(label)).substr(label.size()));
}

Strings files_in(const std::string& folder) {
  Strings names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

void check_saved_as_transformers_would(const std::string& folder, const std::string& command) {
  CHECK(files_in(folder) == Strings{"config.json", "model.safetensors", "vocab.txt"});
  Strings names;
  for (const auto& entry : weft::load_safetensors(folder + "/model.safetensors")) names.push_back(entry.first);
  CHECK(names == stored_facts().at("saved names").at(command).get<Strings>());
  CHECK(weft::load_safetensors_metadata(folder + "/model.safetensors").at("format") == "pt");
}

std::string repeated(const std::string& piece, int count) {
  std::string whole;
  for (int k = 0; k < count; ++k) whole += piece;
  return whole;
}

/// The last axis of a stored tensor, at one place on the others.
std::vector<float> stored_row(const std::string& name, std::size_t row) {
  const auto all = stored_values().at(name).as<float>();
  return {all.data() + row * all.size(-1), all.data() + (row + 1) * all.size(-1)};
}

void check_is_likeliest(const std::string& line, const std::vector<float>& logits, const auto& name_of) {
  const auto best = std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - *best);
  CHECK(std::abs(std::stod(line) - 1 / total) < 1e-4);
  CHECK(line.substr(8) == name_of(best - logits.begin()));
}

TEST_CASE("bert fill prints five words for each mask, or the logits of transformers", "[bert]") {
  const Strings sentences = stored_facts().at("sentences");
  const std::size_t length = stored_values().at("logits").size(1);
  const Strings logits = lines_in(run({"fill", "--logits", "--model", tiny_model, sentences[0], sentences[2]}));
  REQUIRE(logits.size() == 3);
  CHECK(largest_error(json::parse(logits[0]), stored_row("logits", 6)) < 1e-5);
  CHECK(largest_error(json::parse(logits[1]), stored_row("logits", 2 * length + 2)) < 1e-5);
  CHECK(largest_error(json::parse(logits[2]), stored_row("logits", 3 * length - 3)) < 1e-5);

  const Strings words = lines_in(run({"fill", sentences[0], "[MASK]", "--model", tiny_model}));
  REQUIRE(words.size() == 11);
  const WordPiece tokenizer = open_pretrained(tiny_model).tokenizer;
  check_is_likeliest(words[0], stored_row("logits", 6), [&](auto id) { return tokenizer.piece(id); });
}

TEST_CASE("bert predict gives the class that transformers gives", "[bert]") {
  const Strings sentences = stored_facts().at("sentences"), labels{"low", "middle", "high"};
  const Strings lines = lines_in(run({"predict", "--model", tiny_model, sentences[0], sentences[1], sentences[2]}));
  REQUIRE(lines.size() == 3);
  for (int k = 0; k < 3; ++k)
    check_is_likeliest(lines[k], stored_row("classes", k), [&](auto id) { return labels[id]; });
}

TEST_CASE("bert embed keeps each text with its vector, on any number of workers", "[bert]") {
  const test::Scratch scratch;
  Strings texts{"[a,b]", "-x", "say \"hi\\\"\t\x01 \u732b", "123"};
  std::string file = "\r\n" + texts[2] + "\r\n\r\n123\r\n";
  for (int k = 1; k < 40; ++k) file += texts.emplace_back(repeated("cat ", k)) + "\r\n";
  write_file(scratch / "texts.txt", file);
  const auto embed = [&](const char* workers) {
    Strings lines = lines_in(run(
        {"embed", "--model", tiny_model, "--workers", workers, "--file", scratch / "texts.txt", "[a,b]", "--", "-x"}));
    check_says(lines.at(0), "has no modules.json, so a vector is the plain mean");
    lines.erase(lines.begin());
    return lines;
  };
  const Strings one = embed("1"), many = embed("7");
  REQUIRE((one.size() == texts.size() && many.size() == texts.size()));
  for (std::size_t k = 0; k < texts.size(); ++k) {
    const json line = json::parse(many[k]);
    CHECK(line.at("text").get<std::string>() == texts[k]);
    CHECK(line.at("truncated").get<bool>() == (k > 3 + 22));
    CHECK(largest_error(line.at("embedding"), json::parse(one[k]).at("embedding")) < 1e-5);
  }
}

TEST_CASE("bert takes any argument that is no option for a text", "[bert]") {
  const Strings texts{"", "train", "++", "-h is help", "a=b", "[a,b]", "--top"};
  Strings arguments{"tokenize", text("--model=", tiny_model)};
  arguments.insert(arguments.end(), texts.begin(), texts.end());
  arguments.insert(arguments.end() - 1, {"--threads", "1", "--"});
  const WordPiece tokenizer = open_pretrained(tiny_model).tokenizer;
  std::string expected;
  for (const std::string& sentence : texts) {
    for (const auto id : tokenizer.enclose(tokenizer.encode(sentence), 100)) expected += text(id, " ");
    expected.back() = '\n';
  }
  CHECK(run(arguments) == expected);
}

TEST_CASE("bert train learns a text, and saves a model that loads again", "[bert]") {
  const ModelCopy model;
  const std::string data = model.scratch / "text.txt", out = model.scratch / "out";
  write_file(data, repeated("the cat sat on mat.\r\n\r\n", 60));
  weft::StateDict weights = weft::load_safetensors(model / "model.safetensors");
  std::erase_if(weights, [](const auto& entry) { return entry.first.starts_with("cls."); });
  weft::save_safetensors(model / "model.safetensors", weights);
  check_fails({"fill", "[MASK]", "--model", model.folder}, 1, "has no head that predicts words");

  const std::string output =
      run({"train", data, "--model", model.folder, "--out", out, "--length", "8", "--steps", "400", "--lr", "0.02"});
  check_says(output, "Starting cls.predictions.* afresh");
  CHECK(number_after("loss after: ", output) < number_after("loss before: ", output) / 4);
  check_saved_as_transformers_would(out, "train");
  CHECK(run({"fill", "the cat [MASK] on mat.", "--top", "1", "--model", out}).ends_with("  sat\n"));

  const std::string before = test::contents(out + "/model.safetensors");
  check_fails({"train", data, "--model", out, "--out", out}, 1, "--overwrite");
  CHECK(test::contents(out + "/model.safetensors") == before);
  const Strings endless{"train",       data,     "--model", out,       "--out", out,
                        "--overwrite", "--bf16", "--steps", "1000000", "--lr",  "1"};
  CHECK(test::run_example("bert", endless, SIGINT, "steps/s").status == 128 + SIGINT);
  check_saved_as_transformers_would(out, "train");
  CHECK(test::contents(out + "/model.safetensors") != before);
}

TEST_CASE("bert classify learns labels, and keeps them as they were written", "[bert]") {
  const test::Scratch scratch;
  const std::string data = scratch / "data.csv", out = scratch / "out";
  write_file(data, repeated("review;verdict\n" + repeated("good cat;007\nthe bad dog;\"\u00e9 \"\"x\"\"\"\n", 10), 2));
  const Strings columns{"classify", data, "--text-column", "review", "--label-column", "verdict", "--model"};
  const auto classify = [&](Strings more) {
    more.insert(more.begin(), columns.begin(), columns.end());
    return run(more);
  };
  const std::string output = classify({tiny_model, "--out", out, "--epochs", "20", "--lr", "0.01"});
  check_says(output, "'007': 20 rows");
  CHECK(number_after("held-out accuracy: ", output) == 1);
  check_saved_as_transformers_would(out, "classify");
  const json config = json::parse(test::contents(out + "/config.json"));
  CHECK(config.at("id2label").dump() == "{\"0\":\"007\",\"1\":\"\u00e9 \\\"x\\\"\"}");
  CHECK(config.at("architectures").dump() == R"(["BertForSequenceClassification"])");

  // One more step leaves the head as good as it was.
  CHECK(classify({out, "--out", scratch / "again", "--steps", "1"}).find("afresh") == std::string::npos);
  const Strings lines = lines_in(run({"predict", "--model", scratch / "again", "good cat", "the bad dog"}));
  CHECK(lines.at(0).ends_with("  007"));
  CHECK(lines.at(1).ends_with("  \u00e9 \"x\""));
}

TEST_CASE("bert does not guess in silence what a model's files leave open", "[bert]") {
  const ModelCopy model;
  json config = json::parse(test::contents(model / "config.json"));
  config["problem_type"] = "multi_label_classification";
  write_file(model / "config.json", config.dump());
  check_fails({"predict", "cat", "--model", model.folder}, 1, "'problem_type' other than single_label_classification");

  std::string vocabulary = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n";
  for (char capital = 'A'; capital <= 'Z'; ++capital) vocabulary += {capital, '\n'};
  write_file(model / "vocab.txt", vocabulary);
  check_says(run({"tokenize", "A", "--model", model.folder}), "the vocabulary has capitals");
  write_file(model / "tokenizer_config.json", R"({"do_lower_case": false})");
  CHECK(run({"tokenize", "A", "--model", model.folder}) == "2 5 3\n");
}

TEST_CASE("bert says what is wrong, and writes nothing", "[bert]") {
  const ModelCopy model;
  const std::string data = model.scratch / "data", out = model.scratch / "out";
  check_fails({}, 2, "subcommand is required");
  check_fails({"fill", "--model", tiny_model}, 2, "A text or --file is required");
  check_fails({"fill", "[MASK]", "--model", tiny_model, "--tpo"}, 2, "--tpo");
  check_fails({"train", data, "--model", tiny_model, "--lr", "nan"}, 2, "got 'nan'");
  check_fails({"fill", "the [mask]", "--model", tiny_model}, 1, "the text has no [MASK]");
  check_fails({"fill", repeated("[MASK]", 23), "--model", tiny_model}, 1, "25 tokens, and the model takes at most 24");
  check_fails({"fill", "[MASK]", "--model", out}, 1, "there is no folder");
  write_file(data, "\U0001F680 [SEP]\n");
  check_fails({"train", data, "--model", tiny_model, "--out", out}, 1, "has no words that the model knows");
  check_fails({"train", data, "--model", tiny_model, "--out", out, "--length", "25"}, 1, "--length is 25");
  write_file(data, "text,label\ncat,x\ndog,x\n");
  check_fails({"classify", data, "--model", tiny_model, "--out", out}, 1, "has 1 different label");
  CHECK(!std::filesystem::exists(out));

  weft::StateDict weights = weft::load_safetensors(model / "model.safetensors");
  weights["bert.embeddings.LayerNorm.beta"] = weft::full<float>({12}, NAN);
  weft::save_safetensors(model / "model.safetensors", weights);
  for (const char* command : {"fill", "embed", "predict"}) {
    check_fails({command, "[MASK]", "--model", model.folder}, 1, "not finite");
  }
  check_fails({"train", data, "--model", model.folder, "--out", out}, 1, "not finite");
  CHECK(files_in(out).empty());
}

}  // namespace examples::bert::program_test
