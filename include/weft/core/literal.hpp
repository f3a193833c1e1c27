#pragma once

#include <cstddef>
#include <string_view>

namespace weft::detail {

/// A string literal as a template argument.
template <std::size_t size>
struct Literal {
  constexpr Literal(const char (&literal)[size]) {
    for (std::size_t k = 0; k < size; ++k) text[k] = literal[k];
  }
  constexpr std::string_view view() const { return {text, size - 1}; }

  char text[size] = {};
};

}  // namespace weft::detail
