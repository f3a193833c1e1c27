#pragma once

#include <string_view>

#include "weft/core/error.hpp"

namespace weft::detail {

/// Throws unless a layer's option `dropout` is a probability, and returns it.
[[gnu::noinline]] inline double checked_dropout(std::string_view layer, double p) {
  if (!(p >= 0 && p <= 1)) fail(layer, {"'dropout' is ", p, ", expected a probability from 0 to 1."});
  return p;
}

}  // namespace weft::detail
