#pragma once

#include <concepts>

#include "weft/cpu/norm/block.hpp"
#include "weft/cpu/norm/operands.hpp"
#include "weft/cpu/norm/tile.hpp"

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

// Both contiguous: a vector holds positions of one channel.

template <class T, AgreesWith<contiguous> GradLayout>
void sum_tile(contiguous /*input*/, GradLayout /*grad*/, const Tile<T> tile) {
  using V = Vec<Compute<T>>;
  for (Index channel = 0; channel < tile.channels; ++channel) {
    const Index row = channel * tile.channel_stride;
    const V center = tile.center[channel];
    const auto add = [&](V & sum, V & product, Index position, Index count) __attribute__((always_inline)) {
      V d = load(tile.input + row + position, count) - center;
      if (count < V::size) d = first_lanes(d, count);
      const V g = has_gradient<GradLayout> ? load(tile.grad + row + position, count) : d;
      sum += g;
      product = fma(g, d, product);
    };
    // Two chains, so that an addition need not wait for the one before.
    V sum = 0, product = 0, other_sum = 0, other_product = 0;
    Index position = 0;
    for (; position + 2 * V::size <= tile.positions; position += 2 * V::size) {
      add(sum, product, position, V::size);
      add(other_sum, other_product, position + V::size, V::size);
    }
    for (; position < tile.positions; position += V::size) add(sum, product, position, tile.positions - position);
    tile.sums[channel] += sum_lanes(sum + other_sum);
    tile.products[channel] += sum_lanes(product + other_product);
  }
}

template <class T, AgreesWith<contiguous> GradLayout>
void write_tile(contiguous /*input*/, GradLayout /*grad*/, const Tile<T> tile) {
  using V = Vec<Compute<T>>;
  for (Index channel = 0; channel < tile.channels; ++channel) {
    const V center = tile.center[channel], input_scale = tile.input_scale[channel];
    const V grad_scale = tile.grad_scale[channel], shift = tile.shift[channel];
    const Index end = channel * tile.channel_stride + tile.positions;
    for (Index at = end - tile.positions; at < end; at += V::size) {
      V value = fma(load(tile.input + at, end - at) - center, input_scale, shift);
      if constexpr (has_gradient<GradLayout>) value = fma(load(tile.grad + at, end - at), grad_scale, value);
      store_or_stream(tile.output + at, value, end - at, tile.stream);
    }
  }
}

// Both channels-last: a vector holds channels at one position.

template <class T, AgreesWith<channels_last> GradLayout>
void sum_tile(channels_last /*input*/, GradLayout /*grad*/, const Tile<T> tile) {
  using V = Vec<Compute<T>>;
  // Enough positions at once to spare most loads and stores of the sums, and few enough to read memory nearly in order.
  constexpr Index strip = 4;
  for (Index position = 0; position < tile.positions; position += strip) {
    const Index rows = smaller(strip, tile.positions - position);
    for (Index channel = 0; channel < tile.channels; channel += V::size) {
      const V center = load(tile.center + channel);
      V sum = 0, product = 0;
#pragma GCC unroll 4
      for (Index row = 0; row < strip; ++row) {
        if (row == rows) break;
        const Index at = (position + row) * tile.position_stride + channel;
        const V d = load(tile.input + at, tile.channels - channel) - center;
        const V g = has_gradient<GradLayout> ? load(tile.grad + at, tile.channels - channel) : d;
        sum += g;
        product = fma(g, d, product);
      }
      store(tile.sums + channel, load(tile.sums + channel) + sum);
      store(tile.products + channel, load(tile.products + channel) + product);
    }
  }
}

template <class T, AgreesWith<channels_last> GradLayout>
void write_tile(channels_last /*input*/, GradLayout /*grad*/, const Tile<T> tile) {
  using V = Vec<Compute<T>>;
  for (Index position = 0; position < tile.positions; ++position) {
    for (Index channel = 0; channel < tile.channels; channel += V::size) {
      const Index at = position * tile.position_stride + channel, count = tile.channels - channel;
      const V d = load(tile.input + at, count) - load(tile.center + channel);
      V value = fma(d, load(tile.input_scale + channel), load(tile.shift + channel));
      if constexpr (has_gradient<GradLayout>)
        value = fma(load(tile.grad + at, count), load(tile.grad_scale + channel), value);
      store_or_stream(tile.output + at, value, count, tile.stream);
    }
  }
}

// The layouts differ: one tensor is read a block at a time and transposed.

/// Transposes whichever tensor is contiguous, so that a vector holds channels and no sum runs across lanes.
template <class T, class InputLayout, DiffersFrom<InputLayout> GradLayout>
void sum_tile(InputLayout input_layout, GradLayout grad_layout, const Tile<T> tile) {
  using V = Vec<Compute<T>>;
  constexpr bool turn_input = std::same_as<InputLayout, contiguous>;
  const T* const across = turn_input ? tile.input : tile.grad;
  const T* const along = turn_input ? tile.grad : tile.input;
  for_each_block(
      tile, [&](const Block& block, const Lookahead& ahead) __attribute__((always_inline)) {
        V turned[V::size];
        load_transposed(across + tile.offset(contiguous{}, block.channel, block.position), tile.channel_stride,
                        block.channels, block.positions, turned);
        const V center = load(tile.center + block.channel);
        V sum = 0, product = 0;
        for (Index row = 0; row < block.positions; ++row) {
          if (tile.prefetch) {
            prefetch(tile.input, ahead.offset(input_layout, row));
            prefetch(tile.grad, ahead.offset(grad_layout, row));
          }
          const V direct =
              load(along + tile.offset(channels_last{}, block.channel, block.position + row), block.channels);
          const V g = turn_input ? direct : turned[row];
          sum += g;
          product = fma(g, (turn_input ? turned[row] : direct) - center, product);
        }
        store(tile.sums + block.channel, load(tile.sums + block.channel) + sum);
        store(tile.products + block.channel, load(tile.products + block.channel) + product);
      });
}

/// A per-channel value for each lane of one row of a block.
template <class C>
[[gnu::always_inline]] inline Vec<C> per_lane(contiguous /*layout*/, const C* values, const Block& block, Index row) {
  return values[block.channel + row];
}
template <class C>
[[gnu::always_inline]] inline Vec<C> per_lane(channels_last /*layout*/, const C* values, const Block& block,
                                              Index /*row*/) {
  return load(values + block.channel);
}

/// Transposes the gradient, so that its rows line up with those of the input and the output.
template <class T, class InputLayout, DiffersFrom<InputLayout> GradLayout>
void write_tile(InputLayout layout, GradLayout grad_layout, const Tile<T> tile) {
  using V = Vec<Compute<T>>;
  for_each_block(
      tile, [&](const Block& block, const Lookahead& ahead) __attribute__((always_inline)) {
        V grad[V::size];
        load_transposed(tile.grad + tile.offset(grad_layout, block.channel, block.position),
                        tile.row_stride(grad_layout), block.rows(grad_layout), block.columns(grad_layout), grad);
        const Index columns = block.columns(layout);
        for (Index row = 0; row < block.rows(layout); ++row) {
          if (tile.prefetch) {
            prefetch(tile.input, ahead.offset(layout, row));
            prefetch(tile.grad, ahead.offset(grad_layout, row));
            if (!tile.stream) prefetch(tile.output, ahead.offset(layout, row));
          }
          const Index at = tile.offset(layout, block.channel, block.position) + row * tile.row_stride(layout);
          const V d = load(tile.input + at, columns) - per_lane(layout, tile.center, block, row);
          const V value =
              fma(d, per_lane(layout, tile.input_scale, block, row), per_lane(layout, tile.shift, block, row));
          store_or_stream(tile.output + at, fma(grad[row], per_lane(layout, tile.grad_scale, block, row), value),
                          columns, tile.stream);
        }
      });
}

/// One pair's kernels, so that the code which drives them is compiled once for all pairs.
template <class T>
struct TileKernels {
  void (*sum)(const Tile<T>&);
  void (*write)(const Tile<T>&);
  bool input_is_channels_last, grad_is_channels_last;
};

template <class T, class InputLayout, class GradLayout>
inline constexpr TileKernels<T> tile_kernels = {
    [](const Tile<T>& tile) { sum_tile(InputLayout{}, GradLayout{}, tile); },
    [](const Tile<T>& tile) { write_tile(InputLayout{}, GradLayout{}, tile); },
    std::same_as<InputLayout, channels_last>, std::same_as<GradLayout, channels_last>};

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
