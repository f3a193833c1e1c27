#pragma once

#include <cstdint>

#include "weft/core/layout.hpp"
#include "weft/cpu/load_store.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// Stands for the gradient's layout in a forward pass.
struct no_gradient {};

inline constexpr int cache_line_bytes = 64;

/// Some channels and positions of one sample. Pointers are to the tile's first element or channel, and each per-channel
/// array has room for a whole Twin past the last one. The output has the input's layout.
template <class T>
struct Tile {
  const T* input;
  const T* grad;
  T* output;
  /// Where the first pass may leave the gradient, in the input's layout, for the second. It is often the output.
  T* kept_grad;
  Index first_channel, channels, positions;
  /// The distance between rows, which are channels in a contiguous tensor and positions in a channels-last one.
  Index stride, grad_stride;
  /// Near each channel's mean. It is subtracted first, which is exact when the mean is large beside the spread.
  const Compute<T>* center;
  const Compute<T>*input_scale, *grad_scale, *shift;
  Compute<T>*sums, *products;
  /// How far on lie the elements that are worth fetching meanwhile: of what is read, and of the output.
  Index ahead, output_ahead;
  /// Whether to write past the cache, which saves reading each line of the output first.
  bool stream;

  Tile reading_kept_grad() const {
    Tile tile = *this;
    tile.grad = kept_grad;
    tile.grad_stride = stride;
    return tile;
  }
};

/// Asks for `count` elements from `offset` on. That may be past the end of the tensor, so no pointer to it is formed.
template <int count = 1, class T>
[[gnu::always_inline]] inline void prefetch(const T* base, Index offset) {
  const auto address = reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset) * sizeof(T);
#pragma GCC unroll 2
  for (std::uintptr_t byte = 0; byte < count * sizeof(T); byte += cache_line_bytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + byte), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
