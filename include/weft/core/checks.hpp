#pragma once

#include <limits>
#include <string_view>

#include "weft/core/shape.hpp"

// Checks on the numbers that ops, layers, optimizers and loaders are given.
namespace weft::detail {

/// Returns `value`.
[[gnu::noinline]] inline Index check_at_least(std::string_view op, std::string_view name, Index value,
                                              Index least = 0) {
  if (value < least) fail(op, {"'", name, "' is ", value, ", expected ", least, " or more."});
  return value;
}

/// Throws unless least <= value <= most.
[[gnu::noinline]] inline void check_between(std::string_view op, std::string_view name, Index value, Index least,
                                            Index most) {
  if (value < least || value > most) fail(op, {"'", name, "' is ", value, ", expected ", least, " to ", most, "."});
}

/// Refuses NaN too, as the two below do.
[[gnu::noinline]] inline void check_not_negative(std::string_view op, std::string_view name, double value) {
  if (!(value >= 0)) fail(op, {"'", name, "' is ", value, ", expected 0 or more."});
}

/// Returns `value`.
[[gnu::noinline]] inline double check_probability(std::string_view op, std::string_view name, double value) {
  if (!(value >= 0 && value <= 1)) fail(op, {"'", name, "' is ", value, ", expected a probability from 0 to 1."});
  return value;
}

/// Throws unless 0 <= value < limit.
[[gnu::noinline]] inline void check_option(std::string_view op, std::string_view name, double value,
                                           double limit = std::numeric_limits<double>::infinity()) {
  if (!(value >= 0 && value < limit)) fail(op, {"'", name, "' is ", value, ", expected 0 or more, below ", limit, "."});
}

}  // namespace weft::detail
