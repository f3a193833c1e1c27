#include "bert/options.hpp"

#include <algorithm>
#include <span>

#include "bert/text_file.hpp"
#include "common/command_line.hpp"

namespace examples::bert {
namespace {

constexpr const char* base_model = "google-bert/bert-base-uncased";

struct CommandLine {
  CLI::App* add_command(Command command, const std::string& name, const std::string& help, const std::string& model) {
    CLI::App* const sub = app.add_subcommand(name, help);
    sub->preparse_callback([this, command, name, model](std::size_t /*arguments*/) {
      options.command = command;
      options.model = model;
      out = "out/bert-" + name;
    });
    sub->add_option("--model", options.model, text("A folder, or a name on huggingface.co (default: ", model, ")"))
        ->type_name("MODEL")
        ->check(some_path());
    add_count(*sub, "--threads", options.threads, "How many threads an op uses (default: one a core)", 1, 256);
    return sub;
  }

  CLI::App* add_texts(CLI::App* sub) {
    sub->footer("Give each text as one argument, in quotes. Texts after -- may start with a dash.");
    sub->add_option("--file", file, "A file with a text on each line")->type_name("FILE")->check(some_path());
    return sub;
  }

  CLI::App* add_training(CLI::App* sub, const std::string& data_help) {
    sub->add_option("FILE", data, data_help)->type_name("")->required()->check(some_path());
    sub->add_option("--out", out, text("Where the model goes (default: out/bert-", sub->get_name(), ")"))
        ->type_name("DIR")
        ->check(some_path());
    sub->add_flag("--overwrite", options.overwrite, "Replaces a model that is already there");
    auto* epochs = add_count(*sub, "--epochs", options.epochs, "Passes over the data (default: 3)", 1, 1'000'000);
    add_count(*sub, "--steps", options.steps, "Steps to take, in place of --epochs", 1, 1'000'000'000)
        ->excludes(epochs);
    add_count(*sub, "--batch-size", options.batch_size, "Sequences in a step (default: 8)", 1, 1024);
    add_count(*sub, "--length", options.length, "The most tokens in a sequence (default: 128)", 3, 1 << 20);
    sub->add_option("--lr", options.learning_rate, "The highest learning rate (default: 5e-5)")
        ->type_name("RATE")
        ->check(number_up_to(1, /*positive=*/true));
    sub->add_flag("--bf16", options.bf16, "Multiplies in bf16, which is faster on some CPUs");
    add_count(*sub, "--seed", options.seed, "Seeds the order, the masks and dropout (default: 0)", 0, UINT64_MAX);
    return sub;
  }

  CommandLine() {
    app.require_subcommand(1);
    auto* fill =
        add_texts(add_command(Command::fill, "fill", "Prints the likeliest words for each [MASK]", base_model));
    add_count(*fill, "--top", options.top, "How many words to print (default: 5)", 1, 1'000'000);
    fill->add_flag("--logits", options.logits, "Prints all the logits of each [MASK] instead, as a line of JSON");
    auto* embed = add_texts(add_command(Command::embed, "embed", "Prints a vector for each text, as a line of JSON",
                                        "sentence-transformers/all-MiniLM-L6-v2"));
    add_count(*embed, "--workers", options.workers, "Threads that share the model (default: 1)", 1, 256);
    add_training(add_command(Command::train, "train", "Continues masked-language training", base_model), "A text file");
    auto* classify = add_training(add_command(Command::classify, "classify", "Fine-tunes a classifier", base_model),
                                  "A CSV file whose first row names the columns");
    classify->add_option("--text-column", options.text_column, "(default: text)")->type_name("NAME");
    classify->add_option("--label-column", options.label_column, "(default: label)")->type_name("NAME");
    add_texts(
        add_command(Command::predict, "predict", "Prints a classifier's label for each text", "./out/bert-classify"));
    add_texts(add_command(Command::tokenize, "tokenize", "Prints the ids of each text", base_model));
  }

  /// Moves the texts to `options`, and gives the other arguments. CLI11 would take the text "[a,b]" for a list, and
  /// "train" for a command.
  std::vector<std::string> without_texts(const std::vector<std::string>& words) {
    const auto named =
        app.get_subcommands([&](const CLI::App* sub) { return !words.empty() && sub->check_name(words[0]); });
    takes_texts = !named.empty() && named[0]->get_option_no_throw("--file") != nullptr;
    if (!takes_texts) return words;
    std::vector<std::string> rest{words[0]};
    bool escaped = false, is_value = false;
    for (const std::string& word : std::span(words).subspan(1)) {
      const bool is_option = word.starts_with('-') && word.find(' ') >= word.find('=');
      if (!escaped && !is_value && word == "--") {
        escaped = true;
      } else if (!escaped && (is_value || is_option)) {
        const CLI::Option* const option = is_value ? nullptr : named[0]->get_option_no_throw(word);
        is_value = option != nullptr && option->get_items_expected_min() > 0;
        rest.push_back(word);
      } else {
        options.texts.push_back(word);
      }
    }
    return rest;
  }

  void add_texts_of_file() {
    if (!takes_texts) return;
    if (options.texts.empty() && file.empty()) throw CLI::RequiredError("A text or --file");
    if (file.empty()) return;
    const std::string content = read_text(file);
    for (const std::string_view line : lines_of(content)) {
      if (!trimmed(line).empty()) options.texts.emplace_back(line);
    }
    if (options.texts.empty()) fail(file, " has no text.");
  }

  Options options;
  bool takes_texts = false;
  std::string file, data, out;
  CLI::App app{"Runs and trains BERT, from its published weights.\n", "tools/run bert"};
};

}  // namespace

std::variant<Options, int> parse_options(int argc, const char* const* argv) {
  CommandLine line;
  try {
    std::vector<std::string> words = line.without_texts({argv + 1, argv + argc});
    std::reverse(words.begin(), words.end());  // as CLI11 wants them
    line.app.parse(words);
    line.add_texts_of_file();
  } catch (const CLI::ParseError& error) {
    return line.app.exit(error) == 0 ? 0 : 2;
  }
  line.options.data = line.data;
  line.options.out = line.out;
  return line.options;
}

}  // namespace examples::bert
