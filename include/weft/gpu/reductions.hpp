#pragma once

#include <cstdint>

#include "weft/core/layout.hpp"
#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

/// How a reduction combines elements. NaN wins a max or a min.
enum class Fold : std::uint8_t { sum, product, max, min };

/// Every view is dense.
struct Reductions {
  /// Reduces `x`, whose sizes in memory order are `shape`, over the axes where `kept` has a 1. A floating total is
  /// divided by `divisor`, and any total is converted to the type of `result`.
  virtual void reduce(Fold fold, const View& x, const Shape& shape, const Shape& kept, double divisor,
                      const View& result) = 0;
  /// The first position along the middle axis that holds `wanted` (outer, inner), or NaN.
  virtual void find_first(const View& x, const AroundAxis& sizes, const View& wanted, const View& positions) = 0;

 protected:
  ~Reductions() = default;
};

}  // namespace weft::detail::gpu
