#include "models/options.hpp"

#include <algorithm>

#include "common/command_line.hpp"

namespace examples::models {
namespace {

using Words = std::vector<std::string>;

std::vector<Words> columns() {
  return {{"unet", "bert", "moco", "lstm", "transformer"},
          {"alone", "ddp", "fsdp"},
          {"f32", "bf16"},
          {"contiguous", "channels_last"},
          {"eager", "compiled"}};
}

bool has(const Words& words, const std::string& word) { return std::count(words.begin(), words.end(), word) > 0; }

}  // namespace

bool Options::selects(const std::string& word) const {
  for (const Words& column : columns()) {
    const auto is_named = [&](const std::string& other) { return has(only, other); };
    if (has(column, word)) return is_named(word) || std::none_of(column.begin(), column.end(), is_named);
  }
  return true;
}

std::variant<Options, int> parse_options(int argc, const char* const* argv) {
  Options options;
  std::string size, choices = "Run only the rows with these words. A column that is not named runs in full:";
  Words known;
  for (const Words& column : columns()) {
    for (const std::string& word : column) choices += text(word == column[0] ? "\n  " : ", ", word);
    known.insert(known.end(), column.begin(), column.end());
  }

  CLI::App app("Trains five models in every mode, and compares each run with eager f64.\n", "tools/run models");
  app.footer("The status is 1 if any run disagrees, breaks its graph where it should not, or throws.");
  app.add_option("words", options.only, choices)->type_name("WORD")->check(CLI::IsMember(known).description(""));
  app.add_option("--size", size, "large (default), or small, which takes seconds")
      ->type_name("NAME")
      ->check(CLI::IsMember({"small", "large"}).description(""));
  add_count(app, "--ranks", options.ranks, "How many ranks DDP and FSDP have, each a thread (default: 2)", 2, 8);
  add_count(app, "--threads", options.threads, "How many threads the ranks share (default: all the cores)", 1, 256);
  app.add_option("--tolerance", options.tolerance_factor, "Multiplies every tolerance (default: 1)")
      ->type_name("FACTOR")
      ->check(number_up_to(1000, /*positive=*/true));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (size == "small") options.size = Size::small;
  return options;
}

}  // namespace examples::models
