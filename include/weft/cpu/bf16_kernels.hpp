#pragma once

#include <concepts>
#include <cstdint>
#include <utility>

#include "weft/core/half.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/pairs.hpp"
#include "weft/cpu/rounding.hpp"

// What AutocastKernels points to. All are templates on the narrow type, so that they are compiled only when named.

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

template <class Narrow>
void round_rows(float* data, Index pitch, Index rows, Index columns) {
  using Format = typename Narrow::Format;
  for (Index row = 0; row < rows; ++row) {
    float* const line = data + row * pitch;
    for (Index at = 0; at < columns; at += lanes<float>) {
      const auto codes =
          Format::template narrow<Native<std::uint32_t, lanes<Narrow>>>(load(line + at, columns - at).raw);
      store(line + at, Vec<float>(Format::template widen<Native<float, lanes<Narrow>>>(codes)), columns - at);
    }
  }
}

/// Rounds the operands, and then multiplies them as floats.
template <class Narrow>
inline constexpr AutocastKernels rounding_kernels = {dtype_of<Narrow>, round_rows<Narrow>, nullptr, vector_bytes};

#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BF16__)

/// The lanes of `low` and then those of `high`, in the compiler's type for bf16, which differs between versions.
[[gnu::always_inline]] inline auto convert_both(Vec<float> low, Vec<float> high) {
#if defined(__clang__)
  return __builtin_ia32_cvtne2ps2bf16_512(high.raw, low.raw);
#elif __GNUC__ >= 13
  return __builtin_ia32_cvtne2ps2bf16_v32bf(high.raw, low.raw);
#else
  return __builtin_ia32_cvtne2ps2bf16_v32hi(high.raw, low.raw);
#endif
}
using Bf16Vector = decltype(convert_both(0, 0));

/// Pairs of neighbouring lanes.
[[gnu::always_inline]] inline Vec<float> narrow_both(Vec<float> low, Vec<float> high) {
  return Native<float, 16>(convert_both(low, high));
}

template <int... lane>
[[gnu::always_inline]] inline Vec<float> pair_lanes(Vec<float> first, Vec<float> second,
                                                    std::integer_sequence<int, lane...> /*halves*/) {
  const auto halves = Native<std::int16_t, 32>(narrow_both(first, second).raw);
  return Native<float, 16>(__builtin_shufflevector(halves, halves, (lane / 2 + lane % 2 * 16)...));
}

struct PairProduct {
  [[gnu::always_inline]] static Vec<float> add(const float* a, Vec<float> b, Vec<float> sum) {
    // Broadcast as an integer, since a pair's bits may be those of a signalling NaN.
    std::int32_t pair;
    __builtin_memcpy(&pair, a, sizeof pair);
    const auto pairs = Vec<std::int32_t>(pair).raw;
#if !defined(__clang__)
    return __builtin_ia32_dpbf16ps_v16sf(sum.raw, Bf16Vector(b.raw), Bf16Vector(pairs));
#elif __clang_major__ >= 16
    return __builtin_ia32_dpbf16ps_512(sum.raw, Bf16Vector(b.raw), Bf16Vector(pairs));
#else
    return __builtin_ia32_dpbf16ps_512(sum.raw, decltype(pairs)(b.raw), pairs);
#endif
  }
};

/// The packing functions. Dense rows are paired where they lie; others first pass through a small block of floats.
template <class Narrow>
class PairPacking {
 public:
  static void columns(const InputMatrix<float>& from, float* to, Index pitch, Index rows, Index columns) {
    if (from.column_stride == 1 && from.template holds<Narrow>()) {
      return join_neighbours(from.template data<Narrow>(), from.row_stride, to, pitch, rows, columns);
    }
    if (from.column_stride == 1) {
      return join_neighbours(from.template data<float>(), from.row_stride, to, pitch, rows, columns);
    }
    for_each_block(rows, columns, [&](Index row, Index column, Index height, Index width) {
      alignas(64) float block[block_rows * block_columns];
      from.rounded(nullptr).from(row, column).read(block, block_columns, height, width, true);
      join_neighbours(block, block_columns, to + row * pitch + column / 2, pitch, height, width);
    });
  }

  static void matrices(const InputMatrix<float>& first, const InputMatrix<float>& second, float* to, Index pitch,
                       Index rows, Index columns) {
    const Index stride = first.row_stride;
    if (first.column_stride == 1 && first.template holds<Narrow>()) {
      return join_lines(first.template data<Narrow>(), second.template data<Narrow>(), stride, to, pitch, rows,
                        columns);
    }
    if (first.column_stride == 1) {
      return join_lines(first.template data<float>(), second.template data<float>(), stride, to, pitch, rows, columns);
    }
    const bool neighbours =
        second && stride == 2 && second.template data<char>() == first.shifted(1).template data<char>();
    if (const float* const words = neighbours ? stored_pairs(first, first.column_stride) : nullptr) {
      return copy_transposing<float, float>(words, to, {rows, columns, 1, first.column_stride / 2, pitch, 1, true});
    }
    for_each_block(rows, columns, [&](Index row, Index column, Index height, Index width) {
      alignas(64) float blocks[2][block_rows * block_columns];
      float* const corner = to + row * pitch + column;
      if (neighbours) {  // the rows of a transposed matrix: pairing first halves the transposing
        PairPacking::columns(first.from(row, column).with_strides(first.column_stride, 1), blocks[0], block_rows, width,
                             2 * height);
        return copy_transposing<float, float>(blocks[0], corner, {height, width, 1, block_rows, pitch, 1, true});
      }
      first.rounded(nullptr).from(row, column).read(blocks[0], block_columns, height, width, true);
      if (second) second.rounded(nullptr).from(row, column).read(blocks[1], block_columns, height, width, true);
      join_lines<float>(blocks[0], second ? blocks[1] : nullptr, block_columns, corner, pitch, height, width);
    });
  }

 private:
  static constexpr Index lane_count = lanes<Narrow>, block_rows = 64, block_columns = 2 * lane_count;

  template <class F>
  static void for_each_block(Index rows, Index columns, const F& f) {
    for (Index column = 0; column < columns; column += block_columns) {
      for (Index row = 0; row < rows; row += block_rows) {
        f(row, column, smaller(block_rows, rows - row), smaller(block_columns, columns - column));
      }
    }
  }

  template <class T>
  [[gnu::noinline]] static void join_neighbours(const T* from, Index stride, float* to, Index pitch, Index rows,
                                                Index columns) {
    if (stride == columns && 2 * pitch == columns) columns *= std::exchange(rows, 1);
    for (Index row = 0; row < rows; ++row) {
      const T* const line = from + row * stride;
      float* const pairs = to + row * pitch;
      Index at = 0;
      for (; at + 2 * lane_count <= columns; at += 2 * lane_count) {
        store(pairs + at / 2, narrow_both(load(line + at), load(line + at + lane_count)));
      }
      if (const Index left = columns - at; left > 0) {
        const Vec<float> high = left > lane_count ? load(line + at + lane_count, left - lane_count) : 0;
        store(pairs + at / 2, narrow_both(load(line + at, left), high), ceil_div(left, 2));
      }
    }
  }

  template <class T>
  [[gnu::noinline]] static void join_lines(const T* first, const T* second, Index stride, float* to, Index pitch,
                                           Index rows, Index columns) {
    constexpr std::make_integer_sequence<int, 2 * lane_count> halves;
    for (Index row = 0; row < rows; ++row) {
      for (Index at = 0; at < columns; at += lane_count) {
        const Vec<float> partner = second ? load(second + row * stride + at, columns - at) : 0;
        store(to + row * pitch + at, pair_lanes(load(first + row * stride + at, columns - at), partner, halves));
      }
    }
  }
};

template <class Narrow>
inline constexpr PairKernels<Compute<Narrow>> pair_kernels = {
    product_tiles<Compute<Narrow>, PairProduct>, PairPacking<Narrow>::columns, PairPacking<Narrow>::matrices,
    __builtin_bit_cast(float, 0x3F803F80U)};

#endif

template <class Narrow>
const AutocastKernels* autocast_kernels() {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BF16__)
  if constexpr (std::same_as<Narrow, bf16>) {
    static constexpr AutocastKernels paired = {DType::bf16, round_rows<Narrow>, &pair_kernels<Narrow>, vector_bytes};
    return &paired;
  }
#endif
  return &rounding_kernels<Narrow>;
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
