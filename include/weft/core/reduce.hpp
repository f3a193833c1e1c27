#pragma once

#include <cstdint>
#include <string_view>

namespace weft::dist {

/// How a collective combines the ranks' elements. For bool, sum and max are "or", and product and min are "and".
enum class Reduce : std::uint8_t { sum, avg, product, min, max };

constexpr std::string_view to_string(Reduce op) {
  constexpr const char* names[] = {"sum", "avg", "product", "min", "max"};
  return names[static_cast<int>(op)];
}

}  // namespace weft::dist
