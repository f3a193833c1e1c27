#pragma once

#include <cstddef>

#include "weft/core/shape.hpp"

namespace weft::detail::kernels {

/// Fetches what a kernel will need next into L2, a few cache lines between one tile and the next. Tiles jump about too
/// much for the hardware to do it, and a training step's activations come from main memory.
class Lookahead {
 public:
  /// `runs` runs of `bytes` bytes, which start `stride` bytes apart. Each has a twin `twin` bytes on, unless that is 0.
  struct Range {
    const std::byte* first = nullptr;
    Index runs = 0, bytes = 0, stride = 0, twin = 0;
  };

  /// Spreads two ranges over about `steps` calls of step().
  Lookahead(const Range& first, const Range& second, Index steps) : range_(first), next_(second) {
    const Index lines = first.runs * ceil_div(first.bytes, line) + second.runs * ceil_div(second.bytes, line);
    pace_ = smaller(ceil_div(lines, larger(steps, 1)), most_in_flight);
  }

  [[gnu::noinline]] void step() {
    for (Index left = pace_; left > 0;) {
      if (run_ == range_.runs) {
        if (next_.runs == 0) return;
        range_ = next_;
        next_.runs = run_ = 0;
      }
      const std::byte* const start = range_.first + run_ * range_.stride;
      Index at = at_;
      for (; left > 0 && at < range_.bytes; --left, at += line) {
        __builtin_prefetch(start + at, 0, 2);
        if (range_.twin != 0) __builtin_prefetch(start + at + range_.twin, 0, 2);
      }
      at_ = at < range_.bytes ? at : 0;
      if (at >= range_.bytes) ++run_;
    }
  }

 private:
  static constexpr Index line = 64, most_in_flight = 48;

  Range range_, next_;
  Index pace_ = 0, run_ = 0, at_ = 0;
};

/// Fetches a tile's results while it sums.
template <class Real>
[[gnu::always_inline]] inline void prefetch_rows(const Real* first, Index rows, Index columns, Index pitch) {
  for (Index row = 0; row < rows; ++row) {
    for (Index at = 0; at < columns; at += 64 / sizeof(Real)) __builtin_prefetch(first + row * pitch + at, 1, 2);
  }
}

}  // namespace weft::detail::kernels
