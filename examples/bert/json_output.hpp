#pragma once

#include <cstdio>
#include <string>
#include <vector>

namespace examples::bert {

inline std::string json_string(const std::string& sentence) {
  std::string quoted = "\"";
  for (const unsigned char c : sentence) {
    char piece[8];
    std::snprintf(piece, sizeof piece, c < ' ' ? "\\u%04x" : c == '"' || c == '\\' ? "\\%c" : "%c", c);
    quoted += piece;
  }
  return quoted + '"';
}

/// Finite numbers, with all the digits that a float needs.
inline std::string json_numbers(const std::vector<float>& values) {
  std::string list = "[";
  for (const float value : values) {
    char number[32];
    std::snprintf(number, sizeof number, "%s%.9g", list.size() == 1 ? "" : ", ", value);
    list += number;
  }
  return list + ']';
}

}  // namespace examples::bert
