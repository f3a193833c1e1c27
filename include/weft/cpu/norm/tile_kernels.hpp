#pragma once

#include <concepts>
#include <utility>

#include "weft/cpu/norm/operands.hpp"
#include "weft/cpu/norm/tile.hpp"
#include "weft/cpu/norm/turn.hpp"
#include "weft/cpu/norm/twin.hpp"

// Group, instance and batch normalisation are the same two passes, forward and backward. With d = input - center:
//
//   sum_tile    adds g to `sums` and g * d to `products`, for each channel. Forward, g is d; backward, the gradient.
//   write_tile  output = d * input_scale + shift, plus gradient * grad_scale when there is one.
//
// Each has an overload for every pair of the input's layout and the gradient's.

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

template <class GradLayout, class InputLayout>
concept AgreesWith = std::same_as<GradLayout, InputLayout> || std::same_as<GradLayout, no_gradient>;
template <class GradLayout, class InputLayout>
concept DiffersFrom = DenseLayout<GradLayout> && DenseLayout<InputLayout> && !std::same_as<GradLayout, InputLayout>;
template <class GradLayout>
inline constexpr bool has_gradient = !std::same_as<GradLayout, no_gradient>;

/// One step of the first pass, on the `count` elements from `at` on.
template <class GradLayout, class T>
[[gnu::always_inline]] inline void add_twin(const Tile<T>& tile, Index at, Index count, Twin<T> center, Twin<T>& sum,
                                            Twin<T>& product) {
  prefetch<Twin<T>::size>(tile.input, at + tile.ahead);
  Twin<T> d = Twin<T>::read(tile.input + at, count) - center;
  if constexpr (has_gradient<GradLayout>) {
    prefetch<Twin<T>::size>(tile.grad, at + tile.ahead);
    const Twin<T> g = Twin<T>::read(tile.grad + at, count);
    sum = sum + g;
    product = fma(g, d, product);
  } else {
    if (count < Twin<T>::size) d = d.first(count);
    sum = sum + d;
    product = fma(d, d, product);
  }
}

template <class T>
struct Coefficients {
  Twin<T> center, input_scale, grad_scale, shift;
};

/// One step of the second.
template <class GradLayout, class T>
[[gnu::always_inline]] inline void write_twin(const Tile<T>& tile, Index at, Index count, const Coefficients<T>& by) {
  if (!tile.stream) prefetch<Twin<T>::size>(tile.output, at + tile.output_ahead);
  prefetch<Twin<T>::size>(tile.input, at + tile.ahead);
  Twin<T> value = fma(Twin<T>::read(tile.input + at, count) - by.center, by.input_scale, by.shift);
  if constexpr (has_gradient<GradLayout>) {
    prefetch<Twin<T>::size>(tile.grad, at + tile.ahead);
    value = fma(Twin<T>::read(tile.grad + at, count), by.grad_scale, value);
  }
  value.write(tile.output + at, count, tile.stream);
}

// Both contiguous: a vector holds positions of one channel, unless they are so few that plain loops are quicker.

inline constexpr Index most_scalar_positions = 4;

template <class GradLayout, class T>
void sum_short_rows(const Tile<T>& tile) {
  using C = Compute<T>;
  for (Index position = 0; position < tile.positions; ++position) {
    for (Index channel = 0, at = position; channel < tile.channels; ++channel, at += tile.stride) {
      const C d = tile.input[at] - tile.center[channel], g = has_gradient<GradLayout> ? C{tile.grad[at]} : d;
      tile.sums[channel] += g;
      tile.products[channel] += g * d;
    }
  }
}

template <class GradLayout, class T>
void write_short_rows(const Tile<T>& tile) {
  for (Index position = 0; position < tile.positions; ++position) {
    for (Index channel = 0, at = position; channel < tile.channels; ++channel, at += tile.stride) {
      Compute<T> value = (tile.input[at] - tile.center[channel]) * tile.input_scale[channel] + tile.shift[channel];
      if constexpr (has_gradient<GradLayout>) value += tile.grad[at] * tile.grad_scale[channel];
      tile.output[at] = static_cast<T>(value);
    }
  }
}

template <class C, int N>
[[gnu::always_inline]] inline Vec<C, 2> fold_to_two(Vec<C, N> x) {
  if constexpr (N == 2) {
    return x;
  } else {
    return fold_to_two(low_half(x) + high_half(x));
  }
}

/// {sum_lanes(a), sum_lanes(b)}, in little more than the time of one.
template <class C>
[[gnu::always_inline]] inline Vec<C, 2> sum_lanes_of_both(Vec<C> a, Vec<C> b) {
  constexpr std::make_integer_sequence<int, lanes<C>> each_lane;
  return fold_to_two(zip_within_parts<0>(a, b, each_lane) + zip_within_parts<1>(a, b, each_lane));
}

template <class T, AgreesWith<contiguous> GradLayout>
[[gnu::noinline]] void sum_tile(contiguous /*input*/, GradLayout /*grad*/, const Tile<T>& given) {
  constexpr Index size = Twin<T>::size;
  const Tile<T> tile = given;  // a copy, which the compiler knows that no store can change
  if (tile.positions <= most_scalar_positions) return sum_short_rows<GradLayout>(tile);
  const Index rest = tile.positions & (size - 1);
  for (Index channel = 0; channel < tile.channels; ++channel) {
    const auto center = Twin<T>::filled(tile.center[channel]);
    Twin<T> sum = Twin<T>::filled(0), product = sum;
    const Index start = channel * tile.stride, end = start + tile.positions - rest;
    for (Index at = start; at < end; at += size) add_twin<GradLayout>(tile, at, size, center, sum, product);
    if (rest > 0) add_twin<GradLayout>(tile, end, rest, center, sum, product);
    const auto totals = sum_lanes_of_both(sum.a + sum.b, product.a + product.b);
    tile.sums[channel] += totals[0];
    tile.products[channel] += totals[1];
  }
}

template <class T, AgreesWith<contiguous> GradLayout>
[[gnu::noinline]] void write_tile(contiguous /*input*/, GradLayout /*grad*/, const Tile<T>& given) {
  constexpr Index size = Twin<T>::size;
  const Tile<T> tile = given;
  if (tile.positions <= most_scalar_positions) return write_short_rows<GradLayout>(tile);
  const Index rest = tile.positions & (size - 1);
  for (Index channel = 0; channel < tile.channels; ++channel) {
    const Coefficients<T> by{Twin<T>::filled(tile.center[channel]), Twin<T>::filled(tile.input_scale[channel]),
                             Twin<T>::filled(tile.grad_scale[channel]), Twin<T>::filled(tile.shift[channel])};
    const Index start = channel * tile.stride, end = start + tile.positions - rest;
    for (Index at = start; at < end; at += size) write_twin<GradLayout>(tile, at, size, by);
    if (rest > 0) write_twin<GradLayout>(tile, end, rest, by);
  }
}

// Both channels-last: a vector holds channels at one position. The channels' values stay in registers through a strip
// of positions, which is short so that memory is read nearly in order.

inline constexpr Index channels_last_strip = 16;

template <class T, AgreesWith<channels_last> GradLayout>
[[gnu::noinline]] void sum_tile(channels_last /*input*/, GradLayout /*grad*/, const Tile<T>& given) {
  const Tile<T> tile = given;
  for (Index first = 0; first < tile.positions; first += channels_last_strip) {
    const Index end = smaller(first + channels_last_strip, tile.positions) * tile.stride;
    for (Index channel = 0; channel < tile.channels; channel += Twin<T>::size) {
      const auto center = Twin<T>::read_values(tile.center + channel);
      Twin<T> sum = Twin<T>::filled(0), product = sum;
      for (Index at = first * tile.stride + channel; at < end; at += tile.stride)
        add_twin<GradLayout>(tile, at, tile.channels - channel, center, sum, product);
      sum.add_to_values(tile.sums + channel);
      product.add_to_values(tile.products + channel);
    }
  }
}

template <class T, AgreesWith<channels_last> GradLayout>
[[gnu::noinline]] void write_tile(channels_last /*input*/, GradLayout /*grad*/, const Tile<T>& given) {
  const Tile<T> tile = given;
  for (Index first = 0; first < tile.positions; first += channels_last_strip) {
    const Index end = smaller(first + channels_last_strip, tile.positions) * tile.stride;
    for (Index channel = 0; channel < tile.channels; channel += Twin<T>::size) {
      const Coefficients<T> by{
          Twin<T>::read_values(tile.center + channel), Twin<T>::read_values(tile.input_scale + channel),
          Twin<T>::read_values(tile.grad_scale + channel), Twin<T>::read_values(tile.shift + channel)};
      for (Index at = first * tile.stride + channel; at < end; at += tile.stride)
        write_twin<GradLayout>(tile, at, tile.channels - channel, by);
    }
  }
}

// The layouts differ. The first pass reads each tensor where it lies and keeps the gradient as the input lies, so each
// element is transposed once, and the second pass is that of layouts which agree.

template <class T, class InputLayout, DiffersFrom<InputLayout> GradLayout>
void sum_tile(InputLayout layout, GradLayout /*grad*/, const Tile<T>& tile) {
  turn_gradient(tile, std::same_as<InputLayout, channels_last>);
  sum_tile(layout, layout, tile.reading_kept_grad());
}

template <class T, class InputLayout, DiffersFrom<InputLayout> GradLayout>
void write_tile(InputLayout layout, GradLayout /*grad*/, const Tile<T>& tile) {
  write_tile(layout, layout, tile.reading_kept_grad());
}

/// One pair's kernels, so that the code which drives them is compiled once for all pairs.
template <class T>
struct TileKernels {
  void (*sum)(const Tile<T>&);
  void (*write)(const Tile<T>&);
  bool input_is_channels_last, grad_is_channels_last;
};

template <class T, class InputLayout, class GradLayout>
void sum_pair(const Tile<T>& tile) {
  sum_tile(InputLayout{}, GradLayout{}, tile);
}

template <class T, class InputLayout, class GradLayout>
void write_pair(const Tile<T>& tile) {
  write_tile(InputLayout{}, GradLayout{}, tile);
}

template <class T, class InputLayout, class GradLayout>
inline constexpr TileKernels<T> tile_kernels = {
    sum_pair<T, InputLayout, GradLayout>, write_pair<T, InputLayout, GradLayout>,
    std::same_as<InputLayout, channels_last>, std::same_as<GradLayout, channels_last>};

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
