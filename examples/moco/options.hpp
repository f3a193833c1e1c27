#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>

namespace examples::moco {

struct ClassifyOptions {
  std::string image, model = "timm/resnet18.a1_in1k";
  std::optional<std::string> labels;
  std::int64_t top = 5;
};

/// The command line. benchmarks/moco_recipe.py has the same defaults.
struct Options {
  std::int64_t steps = 2000, batch_size = 64, width = 32, queue_size = 2048;
  double lr = 0.015, momentum = 0.99;
  std::uint64_t seed = 0;
  std::optional<int> threads, ranks;
  std::optional<std::filesystem::path> data;
  std::filesystem::path out = "out/moco";
  /// If given, nothing is trained.
  std::optional<ClassifyOptions> classify;
};

/// The options, or else an exit status, once the help or what is wrong has been printed.
std::variant<Options, int> parse_options(int argc, const char* const* argv);

}  // namespace examples::moco
