#pragma once

#include <limits>
#include <string_view>

#include "weft/core/shape.hpp"

// Checks on the numbers that layers, optimizers and loaders are given.
namespace weft::detail {

/// Returns `value`.
[[gnu::noinline]] inline Index check_at_least(std::string_view op, std::string_view name, Index value,
                                              Index least = 0) {
  if (value < least) fail(op, {"'", name, "' is ", value, ", expected ", least, " or more."});
  return value;
}

/// Throws unless 0 <= value < limit.
[[gnu::noinline]] inline void check_option(std::string_view op, std::string_view name, double value,
                                           double limit = std::numeric_limits<double>::infinity()) {
  if (!(value >= 0 && value < limit)) fail(op, {"'", name, "' is ", value, ", expected 0 or more, below ", limit, "."});
}

}  // namespace weft::detail
