#pragma once

#include <cstdint>

#include "weft/core/layout.hpp"
#include "weft/cpu/load_store.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// Stands for the gradient's layout in a forward pass.
struct no_gradient {};

/// Some channels and positions of one sample. Pointers are to the tile's first element or channel, and each per-channel
/// array has room for a whole vector past the last one. The output has the input's layout.
template <class T>
struct Tile {
  const T* input;
  const T* grad;
  T* output;
  Index channels, positions;
  /// The distance between channels in a contiguous tensor, and between positions in a channels-last one.
  Index channel_stride, position_stride;
  /// Near each channel's mean. It is subtracted first, which is exact when the mean is large beside the spread.
  const Compute<T>* center;
  const Compute<T>*input_scale, *grad_scale, *shift;
  Compute<T>*sums, *products;
  /// Whether the tensors are too large to be found in cache.
  bool prefetch;
  /// Whether to write past the cache, which saves reading each line of the output first.
  bool stream;

  Index offset(contiguous /*layout*/, Index channel, Index position) const {
    return channel * channel_stride + position;
  }
  Index offset(channels_last /*layout*/, Index channel, Index position) const {
    return position * position_stride + channel;
  }
  Index row_stride(contiguous /*layout*/) const { return channel_stride; }
  Index row_stride(channels_last /*layout*/) const { return position_stride; }
};

/// Streaming pays only when one store fills a cache line.
template <class T>
inline constexpr bool can_stream = lanes<T> * sizeof(T) == 64;

/// With `stream`, `to` must be aligned to a whole vector, and finish_streaming must follow.
template <class T>
[[gnu::always_inline]] inline void store_or_stream(T* to, Vec<Compute<T>> value, Index count,
                                                   [[maybe_unused]] bool stream) {
#if WEFT_VECTOR_BYTES == 64
  if constexpr (can_stream<T>) {
    if (stream) {
      asm("vmovntps {%1, %0|%0, %1}" : "=m"(*reinterpret_cast<T(*)[lanes<T>]>(to)) : "v"(value.raw));
      return;
    }
  }
#endif
  store(to, value, count);
}

inline void finish_streaming() {
#if WEFT_VECTOR_BYTES == 64
  asm volatile("sfence" ::: "memory");
#endif
}

/// Asks for the line `offset` elements on. That may be past the end of the tensor, so no pointer to it is formed.
template <class T>
[[gnu::always_inline]] inline void prefetch(const T* base, Index offset) {
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset) * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
