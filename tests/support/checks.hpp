#pragma once

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/error.hpp"

namespace weft::test {

using Values = std::vector<double>;

/// A tensor's elements in row-major order.
Values values(const auto& tensor) {
  const auto elements = tensor.to_vector();
  return {elements.begin(), elements.end()};
}

inline bool near(const Values& got, const Values& want, double tolerance = 1e-6) {
  for (std::size_t k = 0; k < got.size() && k < want.size(); ++k) {
    if (!(std::abs(got[k] - want[k]) <= tolerance * (1 + std::abs(want[k])))) return false;
  }
  return got.size() == want.size();
}

/// The message of the weft::Error that `action` throws, or "no error".
std::string error_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

bool fails_naming(std::string_view words, const auto& action) {
  return error_of(action).find(words) != std::string::npos;
}

}  // namespace weft::test
