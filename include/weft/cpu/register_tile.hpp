#pragma once

#include <utility>

#include "weft/core/shape.hpp"
#include "weft/cpu/isa.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/simd.hpp"

// The innermost routines of matmul and convolution. A tile's rows are any pointers and its sum runs over any list of
// segments, so a convolution passes pixels and the taps that lie inside the image, and needs no im2col buffer.

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

inline constexpr int max_tile_rows = 8;
inline constexpr int max_tile_vectors = vector_registers / 8;

/// `depth` terms of a tile's sum, which start at these offsets from its `a` and `b`.
struct TileSegment {
  Index a, b, depth;
};

template <class Real>
struct RegisterTile {
  const Real* a[max_tile_rows];
  Real* c[max_tile_rows];
  const Real* b;
  Index a_step, b_step;
  const TileSegment* segments;
  Index segment_count;
  Index rows, columns;
  /// One value for each column that the sums start from, or null for zeros.
  const Real* start;
  /// Adds to `c` rather than overwriting it.
  bool accumulate;
  /// A product tile runs this many times, with `a`, `c` and both `b` and `start` moving on by these steps.
  Index repeats = 1, a_jump = 0, c_jump = 0, b_jump = 0;
};

template <class Real>
using TileRoutine = void (*)(const RegisterTile<Real>&);

/// Fused wherever the instruction exists. Left to itself g++ splits some, and then a sum's bits would depend on the
/// size of the tile that it fell in.
template <class Real>
[[gnu::always_inline]] inline Vec<Real> multiply_add(Vec<Real> a, Vec<Real> b, Vec<Real> c) {
#if WEFT_VECTOR_BYTES == 64
  constexpr int current_rounding = 4;
  if constexpr (sizeof(Real) == 4) {
    return __builtin_ia32_vfmaddps512_mask(a.raw, b.raw, c.raw, -1, current_rounding);
  } else {
    return __builtin_ia32_vfmaddpd512_mask(a.raw, b.raw, c.raw, -1, current_rounding);
  }
#elif WEFT_VECTOR_BYTES == 32
  if constexpr (sizeof(Real) == 4) {
    return __builtin_ia32_vfmaddps256(a.raw, b.raw, c.raw);
  } else {
    return __builtin_ia32_vfmaddpd256(a.raw, b.raw, c.raw);
  }
#else
  return fma(a, b, c);
#endif
}

/// Stops g++ from loading a vector again for each of a few rows, which makes a tile wait on loads.
template <class Real>
[[gnu::always_inline]] inline Vec<Real> in_register(Vec<Real> value) {
#if WEFT_VECTOR_BYTES >= 32 && !defined(__clang__)
  asm("" : "+v"(value.raw));
#endif
  return value;
}

/// Kept out of the tiles, where it would be compiled once for every register.
template <class Real>
[[gnu::noinline]] void store_ragged_tile(const RegisterTile<Real>& tile, Index moved, const Vec<Real>* sums) {
  for (Index row = 0; row < tile.rows; ++row) {
    for (Index column = 0; column < tile.columns; column += lanes<Real>, ++sums) {
      Real* const c = tile.c[row] + moved + column;
      store(c, tile.accumulate ? *sums + load(c, tile.columns - column) : *sums, tile.columns - column);
    }
  }
}

/// How a product tile adds one term to its sums.
struct PlainProduct {
  template <class Real>
  [[gnu::always_inline]] static Vec<Real> add(const Real* a, Vec<Real> b, Vec<Real> sum) {
    return multiply_add<Real>(*a, b, sum);
  }
};

template <class Real, class Product, int rows, int vectors>
[[gnu::always_inline]] inline void product_tile_once(const RegisterTile<Real>& tile, Index repeat) {
  constexpr int width = lanes<Real>;
  const Index a_moved = repeat * tile.a_jump, b_moved = repeat * tile.b_jump, c_moved = repeat * tile.c_jump;
  Vec<Real> sums[rows * vectors];
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) sums[v] = tile.start ? load(tile.start + b_moved + v * width) : Vec<Real>(0);
#pragma GCC unroll 32
  for (int at = vectors; at < rows * vectors; ++at) sums[at] = sums[at % vectors];

  // The rows take most integer registers. These two would otherwise be spilled to vector ones, and queue behind FMAs.
  const Real* const volatile first_b = tile.b + b_moved;
  const TileSegment* const volatile end = tile.segments + tile.segment_count;
  for (const TileSegment* segment = tile.segments; segment != end; ++segment) {
    const Real* b = first_b + segment->b;
    Index a = segment->a + a_moved, left = segment->depth;
    do {
      Vec<Real> line[vectors];
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) line[v] = in_register(load(b + v * width));
#pragma GCC unroll 32
      for (int at = 0; at < rows * vectors; ++at) {
        sums[at] = Product::add(tile.a[at / vectors] + a, line[at % vectors], sums[at]);
      }
      a += tile.a_step;
      b += tile.b_step;
    } while (--left != 0);
  }

  if (tile.columns != vectors * width) {
    Vec<Real> spilled[rows * vectors];
#pragma GCC unroll 32
    for (int at = 0; at < rows * vectors; ++at) spilled[at] = sums[at];
    return store_ragged_tile(tile, c_moved, spilled);
  }
  Real* c[rows];
#pragma GCC unroll 8
  for (int row = 0; row < rows; ++row) c[row] = tile.c[row] + c_moved;
  if (tile.accumulate) {
#pragma GCC unroll 32
    for (int at = 0; at < rows * vectors; ++at) sums[at] += load(c[at / vectors] + at % vectors * width);
  }
#pragma GCC unroll 32
  for (int at = 0; at < rows * vectors; ++at) store(c[at / vectors] + at % vectors * width, sums[at]);
}

/// c[row][column] = sum of a[row][k * a_step] * b[k * b_step + column]. Reads `b` and `start` in whole vectors.
template <class Real, class Product, int rows, int vectors>
void product_tile(const RegisterTile<Real>& tile) {
  for (Index repeat = 0; repeat < tile.repeats; ++repeat) {
    product_tile_once<Real, Product, rows, vectors>(tile, repeat);
  }
}

/// For too few columns to fill a vector: c[row][column] = sum of a[row][k] * b[column * b_step + k].
template <class Real>
void dot_tile(const RegisterTile<Real>& tile) {
  const Real* a[max_tile_rows];
  for (int row = 0; row < max_tile_rows; ++row) a[row] = tile.a[row < tile.rows ? row : 0];
  for (Index column = 0; column < tile.columns; ++column) {
    Vec<Real> sums[max_tile_rows];
#pragma GCC unroll 8
    for (Vec<Real>& sum : sums) sum = 0;
    for (const TileSegment* segment = tile.segments; segment != tile.segments + tile.segment_count; ++segment) {
      const Real* const b = tile.b + column * tile.b_step + segment->b;
      for (Index k = 0; k < segment->depth; k += lanes<Real>) {
        const Index left = segment->depth - k;
        const Vec<Real> line = in_register(load(b + k, left));
#pragma GCC unroll 8
        for (int row = 0; row < max_tile_rows; ++row) {
          sums[row] = multiply_add(load(a[row] + segment->a + k, left), line, sums[row]);
        }
      }
    }
    Real totals[max_tile_rows];
#pragma GCC unroll 8
    for (int row = 0; row < max_tile_rows; ++row) totals[row] = sum_lanes(sums[row]);
    const Real start = tile.start ? tile.start[column] : 0;
    for (Index row = 0; row < tile.rows; ++row) {
      tile.c[row][column] = totals[row] + start + (tile.accumulate ? tile.c[row][column] : 0);
    }
  }
}

/// dot_tile for one row, one column and one segment, whose terms take turns among several sums.
template <class Real>
void lone_dot_tile(const RegisterTile<Real>& tile) {
  constexpr int ways = 4;
  const Real *const a = tile.a[0], *const b = tile.b;
  const Index depth = tile.segments->depth;
  Vec<Real> sums[ways] = {0, 0, 0, 0};
  Index k = 0;
  for (; k + ways * lanes<Real> <= depth; k += ways * lanes<Real>) {
#pragma GCC unroll 4
    for (int way = 0; way < ways; ++way) {
      sums[way] = multiply_add(load(a + k + way * lanes<Real>), load(b + k + way * lanes<Real>), sums[way]);
    }
  }
  for (; k < depth; k += lanes<Real>) sums[0] = multiply_add(load(a + k, depth - k), load(b + k, depth - k), sums[0]);
  const Real total = sum_lanes(sums[0] + sums[1] + (sums[2] + sums[3]));
  *tile.c[0] = total + (tile.start ? *tile.start : 0) + (tile.accumulate ? *tile.c[0] : 0);
}

/// For depthwise convolution: c[row][column] = sum of a[row][k * a_step + column] * b[k * b_step + column]. Reads `a`,
/// `b` and `start` in whole vectors.
template <class Real>
void depthwise_tile(const RegisterTile<Real>& tile) {
  const Real* a[max_tile_rows];
  for (int row = 0; row < max_tile_rows; ++row) a[row] = tile.a[row < tile.rows ? row : 0];
  for (Index column = 0; column < tile.columns; column += lanes<Real>) {
    Vec<Real> sums[max_tile_rows];
#pragma GCC unroll 8
    for (Vec<Real>& sum : sums) sum = tile.start ? load(tile.start + column) : Vec<Real>(0);
    for (const TileSegment* segment = tile.segments; segment != tile.segments + tile.segment_count; ++segment) {
      for (Index k = 0; k < segment->depth; ++k) {
        const Vec<Real> line = in_register(load(tile.b + segment->b + k * tile.b_step + column));
        const Index at = segment->a + k * tile.a_step + column;
#pragma GCC unroll 8
        for (int row = 0; row < max_tile_rows; ++row) sums[row] = multiply_add(load(a[row] + at), line, sums[row]);
      }
    }
    const Index left = tile.columns - column;
#pragma GCC unroll 8
    for (int row = 0; row < max_tile_rows; ++row) {
      if (row >= tile.rows) break;
      Real* const c = tile.c[row] + column;
      store(c, tile.accumulate ? sums[row] + load(c, left) : sums[row], left);
    }
  }
}

/// The most rows whose sums fit in registers, beside a line of `b` and one value of `a`.
constexpr Index tile_rows_for(Index vectors) {
  return smaller(max_tile_rows, (vector_registers - vectors - 1) / vectors);
}

/// The routine for each number of rows, at one width.
template <class Real>
struct TileFamily {
  Index most_rows;
  TileRoutine<Real> routines[max_tile_rows];
  bool may_repeat = true;

  /// How many of `left` rows the next tile takes. The last two share theirs, as a tile of one row cannot hide latency.
  Index next_rows(Index left) const { return left >= 2 * most_rows ? most_rows : left > most_rows ? left / 2 : left; }
  void operator()(const RegisterTile<Real>& tile) const { routines[tile.rows - 1](tile); }

  /// Runs tiles over `rows` evenly spaced rows of `a` and `c`. A shallow tile takes little longer than a call.
  [[gnu::noinline]] void run_rows(RegisterTile<Real>& tile, Index rows, const Real* a, Index a_pitch, Real* c,
                                  Index c_pitch) const {
    for (Index row = 0; row < rows; row += tile.repeats * tile.rows) {
      const Index left = rows - row;
      tile.rows = next_rows(left);
      tile.repeats = may_repeat && left >= 2 * tile.rows ? left / tile.rows - (left % tile.rows != 0) : 1;
      tile.a_jump = tile.rows * a_pitch;
      tile.c_jump = tile.rows * c_pitch;
      for (Index line = 0; line < tile.rows; ++line) {
        tile.a[line] = a + (row + line) * a_pitch;
        tile.c[line] = c + (row + line) * c_pitch;
      }
      (*this)(tile);
    }
  }

  /// Runs the tile that run_rows() last ran, if that was its only one, over the `count` panels of `b` to its right.
  void run_further_panels(RegisterTile<Real> tile, Index count) const {
    tile.b += tile.columns;
    if (tile.start) tile.start += tile.columns;
    for (Index row = 0; row < tile.rows; ++row) tile.c[row] += tile.columns;
    tile.repeats = count;
    tile.a_jump = 0;
    tile.b_jump = tile.c_jump = tile.columns;
    (*this)(tile);
  }
};

template <class Real, class Product, int vectors, int... row>
constexpr TileFamily<Real> product_family(std::integer_sequence<int, row...> /*rows*/) {
  return {sizeof...(row), {product_tile<Real, Product, row + 1, vectors>...}};
}

template <class Real, class Product, int... v>
const TileFamily<Real>& product_family_of(Index vectors, std::integer_sequence<int, v...> /*widths*/) {
  static constexpr TileFamily<Real> families[] = {
      product_family<Real, Product, v + 1>(std::make_integer_sequence<int, tile_rows_for(v + 1)>{})...};
  return families[vectors - 1];
}

/// The product tiles for a panel of `columns`, which is at most max_tile_vectors vectors.
template <class Real, class Product = PlainProduct>
const TileFamily<Real>& product_tiles(Index columns) {
  return product_family_of<Real, Product>(ceil_div(columns, lanes<Real>),
                                          std::make_integer_sequence<int, max_tile_vectors>{});
}

template <class Real, TileRoutine<Real> any_rows>
inline constexpr TileFamily<Real> uniform_tiles = {
    max_tile_rows, {any_rows, any_rows, any_rows, any_rows, any_rows, any_rows, any_rows, any_rows}, false};

/// The width of the panels that `columns` is cut into, in whole vectors: with 16 lanes, 96 gives 48 and 128 gives 64.
template <class Real>
constexpr Index panel_width(Index columns) {
  const Index vectors = larger(ceil_div(columns, lanes<Real>), 1);
  return ceil_div(vectors, ceil_div(vectors, max_tile_vectors)) * lanes<Real>;
}

/// Whether dot_tile beats product_tile, most of whose lanes would be idle.
template <class Real>
constexpr bool suits_dot_tile(Index columns, Index depth) {
  return columns * 4 <= larger(lanes<Real>, 4) && depth >= columns * lanes<Real>;
}

/// About how many multiply-adds make a second thread worth its cost.
inline constexpr Index multiply_grain = Index{vector_bytes} << 11;

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
