#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <variant>

namespace examples::unet {

/// The length of the recipe, and of its learning-rate schedule.
inline constexpr std::int64_t default_steps = 1500;
inline constexpr int default_image_size = 32;
/// For a run that asks for guidance.
inline constexpr double default_drop_condition = 0.1;

/// The command line. What it leaves out comes from the checkpoint when resuming, and else from the defaults.
struct Options {
  std::optional<std::int64_t> steps, schedule_steps;
  std::optional<std::uint64_t> seed;
  std::optional<bool> channels_last, autocast;
  std::optional<int> threads, ranks;
  /// Which GPU to train on, if any.
  std::optional<int> gpu;
  std::optional<std::filesystem::path> data;
  std::filesystem::path out = "out/unet";
  /// Unless given, the model is compiled on the CPU, where that is faster.
  std::optional<bool> compile;
  bool resume = false, fsdp = false, profile = false;
  std::optional<int> image_size;
  std::optional<double> drop_condition, guidance;
  bool linear_attention = false, cross_attention = false;
};

/// The options, or else an exit status, once the help or what is wrong has been printed.
std::variant<Options, int> parse_options(int argc, const char* const* argv);

}  // namespace examples::unet
