#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <variant>

namespace examples::pinn {

struct Options {
  std::int64_t steps = 1000;
  std::uint64_t seed = 0;
  std::optional<int> threads;
  std::filesystem::path out = "out/pinn";
};

/// The options, or else an exit status, once the help or what is wrong has been printed.
std::variant<Options, int> parse_options(int argc, const char* const* argv);

}  // namespace examples::pinn
