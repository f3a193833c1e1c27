#pragma once

#include <cstdint>

#include "weft/core/shape.hpp"

// Evenly spaced numbers, as functions of a position, for the CPU and for a GPU.
namespace weft::detail {

struct WholeProgression {
  Index first, step;

  /// The product may wrap where the sum does not.
  constexpr Index operator()(Index k) const {
    using Bits = std::uint64_t;
    return static_cast<Index>(static_cast<Bits>(first) + static_cast<Bits>(k) * static_cast<Bits>(step));
  }
};

struct RealProgression {
  double first, step;
  /// Positions from `turn` on are measured back from `last`, which is at position `end`.
  Index turn = INT64_MAX, end = 0;
  double last = 0;

  constexpr double operator()(Index k) const {
    return k < turn ? first + static_cast<double>(k) * step : last - static_cast<double>(end - k) * step;
  }
};

}  // namespace weft::detail
