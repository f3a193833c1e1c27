#pragma once

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

// What the targets of tools/fuzz share. A parser may accept its input, or refuse it with a message. Anything else is a
// finding: a crash, a sanitizer's report, another kind of exception, a large allocation, a hang or a broken property.
namespace fuzz {

/// Each target defines one of these, in a namespace of its own, as clang-tidy reads all the targets as one source.
struct Target {
  using Seeds = std::vector<std::string> (*)();
  using Check = void (*)(std::string_view bytes);

  /// `seeds` gives valid inputs to start from, and `check` tries one input.
  Target(Seeds seeds, Check check) noexcept;
};

/// The path of a file in memory that holds `bytes`, until the next call.
std::string as_file(std::string_view bytes);

/// An empty folder at the first call, for parsers that need several files or a certain name. It goes at exit.
const std::string& scratch_folder();

void write_file(const std::string& path, std::string_view bytes);
std::string read_file(const std::string& path);

/// Makes the input a finding unless `property` holds.
inline void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "This does not hold: %s\n", property);
  std::abort();
}

/// False if `parse` throws exactly a `Refusal`: weft::Error for the library, std::runtime_error for the examples.
template <class Refusal>
bool accepts(const auto& parse) {
  try {
    parse();
    return true;
  } catch (const Refusal& refusal) {
    if (typeid(refusal) != typeid(Refusal)) throw;
    require(refusal.what()[0] != '\0', "a refusal has a message");
    return false;
  }
}

}  // namespace fuzz
