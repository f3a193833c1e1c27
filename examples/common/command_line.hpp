#pragma once

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "common/messages.hpp"

namespace examples {

/// Accepts decimal digits only. Left to itself, CLI11 reads "010" as 8, and "-1" as 2^64 - 1 if the type is unsigned.
inline CLI::Validator whole_number(std::uint64_t least, std::uint64_t most) {
  const auto check = [=](std::string& word) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || end != word.data() + word.size() || value < least || value > most) {
      return text("got '", word, "', expected a whole number from ", least, " to ", most, ".");
    }
    word = text(value);
    return std::string();
  };
  return {check, ""};
}

/// An option that takes a whole number.
CLI::Option* add_count(CLI::App& app, const std::string& name, auto& count, const std::string& help,
                       std::uint64_t least, std::uint64_t most) {
  return app.add_option(name, count, help)->type_name("N")->transform(whole_number(least, most));
}

/// Unlike CLI::Range, it refuses NaN. It refuses 0 too if the number must be `positive`.
inline CLI::Validator number_up_to(int most, bool positive = false) {
  const auto check = [=](const std::string& word) {
    char* end = nullptr;
    const double value = std::strtod(word.c_str(), &end);
    if (!word.empty() && *end == '\0' && (positive ? value > 0 : value >= 0) && value <= most) return std::string();
    return text("got '", word, "', expected a number ", positive ? "above 0, up to " : "from 0 to ", most, ".");
  };
  return {check, ""};
}

inline CLI::Validator some_path() {
  return {[](const std::string& word) { return std::string(word.empty() ? "got nothing, expected a path." : ""); }, ""};
}

}  // namespace examples
