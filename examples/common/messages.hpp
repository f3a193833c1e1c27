#pragma once

#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace examples {

/// Joins strings, paths and integers: text("step ", 3) is "step 3".
std::string text(const auto&... pieces) {
  const auto spell = []<class Piece>(const Piece& piece) {
    if constexpr (std::is_integral_v<Piece>) {
      return std::to_string(piece);
    } else {
      return std::string(piece);
    }
  };
  return (spell(pieces) + ...);
}

/// Prints a line, at once even if stdout is a file.
void say(const auto&... pieces) {
  std::puts(text(pieces...).c_str());
  std::fflush(stdout);
}

/// Prints a line to stderr, which leaves stdout to the results.
void warn(const auto&... pieces) { std::fprintf(stderr, "%s\n", text(pieces...).c_str()); }

/// Throws a message for main to print.
[[noreturn]] void fail(const auto&... pieces) { throw std::runtime_error(text(pieces...)); }

}  // namespace examples
