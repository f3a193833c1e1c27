#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "models/setup.hpp"

namespace examples::models {

struct Options {
  Size size = Size::large;
  int ranks = 2;
  std::optional<int> threads;
  double tolerance_factor = 1;
  /// Names of models, and words of the table's other columns.
  std::vector<std::string> only;

  /// Whether `word` is to run: it was named, or none of its column was.
  bool selects(const std::string& word) const;
};

/// The options, or else an exit status, once the help or what is wrong has been printed.
std::variant<Options, int> parse_options(int argc, const char* const* argv);

}  // namespace examples::models
