#pragma once

#include "weft/core/shape.hpp"

namespace weft {

/// An integer for each of `rank` spatial axes: `2` for all of them, or `{1, 2}` for each.
template <int rank>
class PerAxis {
 public:
  constexpr PerAxis(detail::Whole auto value) {
    for (Index& each : values_) each = static_cast<Index>(value);
  }
  template <detail::Whole... Values>
  requires(sizeof...(Values) > 1) constexpr PerAxis(Values... values) {
    static_assert(sizeof...(Values) == rank, "weft: give one integer for all spatial axes, or one for each.");
    Index* next = values_;
    ((*next++ = static_cast<Index>(values)), ...);
  }

  constexpr Index operator[](int axis) const { return values_[axis]; }
  constexpr Shape to_shape() const {
    Shape result;
    for (const Index value : values_) result.push_back(value);
    return result;
  }

 private:
  Index values_[rank] = {};
};

}  // namespace weft
