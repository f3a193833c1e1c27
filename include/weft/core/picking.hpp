#pragma once

#include <cstdint>

#include "weft/core/shape.hpp"

// Which elements an indexing op picks. The CPU's kernels and a GPU's share this arithmetic.
namespace weft {

enum class PadMode : std::uint8_t { constant, reflect, replicate, circular };

namespace detail {

/// Where each position on some axes lies in a table.
struct TableAxes {
  Shape sizes = {};
  Strides strides = {};

  constexpr Index offset(Index position) const {
    const Index *const size = sizes.begin(), *const stride = strides.begin();
    Index result = 0;
    for (int axis = sizes.rank() - 1; axis > 0; position /= size[axis--])
      result += position % size[axis] * stride[axis];
    return sizes.empty() ? 0 : result + position * stride[0];
  }
};

/// Ids and values are dense (outer, length, inner). Id number (o, l, i) is below `choices`, and names the table's
/// element at `outer.offset(o) + id * stride + inner.offset(i)`.
struct Picking {
  TableAxes outer = {}, inner = {};
  Index length = 1, stride = 0, choices = 1;
};

/// For each position of a padded axis, the position of the original that it repeats.
struct PaddedPosition {
  PadMode mode;
  Index size, before;

  constexpr Index operator()(Index k) const {
    const Index at = k - before;
    if (mode == PadMode::replicate) return smaller(larger(at, 0), size - 1);
    if (mode == PadMode::circular) return (at + size) % size;
    return at < 0 ? -at : at < size ? at : 2 * (size - 1) - at;
  }
};

}  // namespace detail
}  // namespace weft
