#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace examples::bert {

enum class Command { fill, embed, train, classify, predict, tokenize };

struct Options {
  Command command = Command::fill;
  /// A folder, or a name on the hub.
  std::string model;
  std::optional<int> threads;

  /// The texts to work on: those given as arguments, and the lines of --file that are not blank.
  std::vector<std::string> texts;
  std::int64_t top = 5, workers = 1;
  bool logits = false;

  // For train and classify.
  std::filesystem::path data, out;
  bool overwrite = false, bf16 = false;
  std::string text_column = "text", label_column = "label";
  std::optional<std::int64_t> steps, length;
  std::int64_t epochs = 3, batch_size = 8;
  double learning_rate = 5e-5;
  std::uint64_t seed = 0;
};

/// The options, or else the status to exit with, once help or an error has been printed.
std::variant<Options, int> parse_options(int argc, const char* const* argv);

}  // namespace examples::bert
