#pragma once

#include "kernels/copy.cuh"
#include "weft/core/collective.hpp"

namespace weft::detail::gpu::collectives {

/// A copy between two views of one shape.
template <class Word>
struct Restride {
  Word* to;
  const Word* from;
  Shape shape;
  Strides to_strides, from_strides;

  WEFT_DEVICE void operator()(Index index) const {
    to[offset_of(index, shape, to_strides)] = from[offset_of(index, shape, from_strides)];
  }
};

/// Combines `part_count` arrays that are `spacing` apart, from the left, as the CPU does. `out` may be the first.
template <class T>
struct Combine {
  T* out;
  const T* parts;
  Index spacing;
  int part_count;
  dist::Reduce op;
  /// What an average is divided by.
  int ranks;

  WEFT_DEVICE void operator()(Index index) const {
    using C = Compute<T>;
    auto total = static_cast<C>(parts[index]);
    for (int part = 1; part < part_count; ++part) {
      const auto next = static_cast<C>(parts[part * spacing + index]);
      if (op == dist::Reduce::min || op == dist::Reduce::max) {
        const bool stays = total != total || (op == dist::Reduce::min ? total < next : total > next);
        total = stays ? total : next;
      } else {
        total = op == dist::Reduce::product ? total * next : total + next;
      }
    }
    out[index] = static_cast<T>(op == dist::Reduce::avg ? total / static_cast<C>(ranks) : total);
  }
};

}  // namespace weft::detail::gpu::collectives
