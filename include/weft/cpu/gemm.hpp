#pragma once

#include "weft/core/allocator.hpp"
#include "weft/core/product_shape.hpp"
#include "weft/cpu/gemm_packing.hpp"
#include "weft/cpu/gemm_plan.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace gemm_parts {

/// One block of depth, into sums whose rows lie `pitch` apart.
template <class Real>
void multiply_panels(const Gemm<Real>& p, const Plan<Real>& plan, Real* sums, Index pitch, const Real* start,
                     bool accumulate, GemmWorkspace<Real>& workspace) {
  const bool dots = plan.dots, lone = dots && plan.product.rows == 1;
  const PairKernels<Real>* const pairs = dots ? nullptr : pairs_for(p.a, p.b);
  const Panels<Real> panels(p, dots, pairs, workspace.b);
  // Packing pays if a strip is read often and its elements lie far apart. The widest tiles read rows slowly enough.
  const Index spread = larger(p.a.row_stride, p.a.column_stride);
  const bool light = p.a.column_stride == 1
                         ? vector_bytes == 64 || p.columns <= 4 * panels.width || spread <= block_depth
                         : p.columns <= panels.width || spread <= 8 * lanes<Real>;
  const bool a_in_place = p.a.native() && light;
  const TileSegment segment{0, 0, steps_for(pairs, p.depth)};
  RegisterTile<Real> tile;
  tile.segments = &segment;
  tile.segment_count = p.depth > 0 ? 1 : 0;
  tile.accumulate = accumulate;
  const Index most_rows = smaller(strip_rows, round_up(even_part(p.rows, strip_rows), 24));
  for (Index strip = 0; strip < p.rows; strip += most_rows) {
    const Index rows = smaller(most_rows, p.rows - strip);
    const Strip<Real> a = a_in_place ? Strip<Real>{p.a.from(strip, 0).native(), p.a.row_stride, p.a.column_stride}
                                     : pack_strip(p.a.from(strip, 0), rows, p.depth, pairs, workspace.a);
    tile.a_step = a.step;
    for (Index column = 0; column < p.columns; column += panels.width) {
      panels.choose(column, strip == 0, tile);
      tile.start = start ? start + column : nullptr;
      const TileFamily<Real>& family = lone   ? uniform_tiles<Real, lone_dot_tile<Real>>
                                       : dots ? uniform_tiles<Real, dot_tile<Real>>
                                              : product_tiles(pairs, tile.columns);
      Lookahead lookahead(panels.memory(column + panels.width, strip == 0), {}, rows / family.most_rows);
      const Index most = p.depth > block_depth / 4 ? family.most_rows : rows;
      for (Index row = 0, count = 0; row < rows; row += count) {
        count = rows - row < 2 * most ? rows - row : most;
        lookahead.step();
        Real* const c = sums + (strip + row) * pitch + column;
        if (p.rows > few_rows) prefetch_rows(c, smaller(count, max_tile_rows), tile.columns, pitch);
        family.run_rows(tile, count, a.first + row * a.pitch, a.pitch, c, pitch);
      }
      const Index further = (p.columns - column) / panels.width - 1;
      if (further > 0 && rows <= family.most_rows && panels.in_place()) {
        family.run_further_panels(tile, further);
        column += further * panels.width;
      }
    }
    if (p.epilogue) p.epilogue->finish_corner(p.result.from(strip, 0), rows, p.columns);
  }
}

template <class Real>
bool sums_in_place(const Gemm<Real>& p) {
  return p.result.native() && p.result.column_stride == 1;
}

template <class Real>
void multiply_block(const Gemm<Real>& p, const Plan<Real>& plan, GemmWorkspace<Real>& workspace) {
  const bool in_place = sums_in_place(p);
  const Index pitch = in_place ? p.result.row_stride : p.columns;
  Real* const sums = in_place ? p.result.native() : workspace.result.reserve(p.rows * pitch);
  const bool has_bias = p.addend && p.addend.row_stride == 0, prefilled = p.addend && !has_bias;
  Real bias[block_columns];
  if (has_bias) p.addend.read(bias, 0, 1, p.columns, true);
  if (prefilled && p.addend.native() != sums) p.addend.read(sums, pitch, p.rows, p.columns);

  const Index depth = round_up(even_part(p.depth, plan.depth), 2);
  for (Index k = 0; k == 0 || k < p.depth; k += depth) {
    Gemm<Real> slice{p.rows, p.columns, smaller(depth, p.depth - k), p.result, p.a.from(0, k), p.b.from(k, 0)};
    if (in_place && k + depth >= p.depth) slice.epilogue = p.epilogue;
    multiply_panels(slice, plan, sums, pitch, has_bias && k == 0 ? bias : nullptr, prefilled || k > 0, workspace);
  }
  if (in_place) return;
  p.result.write(sums, pitch, p.rows, p.columns);
  if (p.epilogue) p.epilogue->finish_corner(p.result, p.rows, p.columns);
}

/// `p` is part of the plan's product.
template <class Real>
[[gnu::noinline]] void multiply(const Gemm<Real>& p, const Plan<Real>& plan, GemmWorkspace<Real>& workspace) {
  constexpr Index widest = max_tile_vectors * lanes<Real>;
  const Index rows = even_part(p.rows, sums_in_place(p) ? 8 * staged_side : staged_side);
  const Index columns = round_up(even_part(p.columns, sums_in_place(p) ? block_columns : staged_side), widest);
  for (Index column = 0; column < p.columns; column += columns) {
    for (Index row = 0; row < p.rows; row += rows) multiply_block(p.part(row, column, rows, columns), plan, workspace);
  }
}

/// How many slices the depth is cut into, for a result too small to share among threads.
constexpr Index depth_slices(Index results, Index depth) {
  constexpr Index least_depth = 1024, most_slices = 64, most_partial_sums = Index{1} << 16;
  return larger(1, smaller(smaller(depth / least_depth, most_slices), most_partial_sums / results));
}

}  // namespace gemm_parts

/// One product on the calling thread, for a kernel that is already running in parallel.
template <class Real>
void gemm_serial(const Gemm<Real>& product, GemmWorkspace<Real>& workspace) {
  const auto plan = gemm_parts::plan(product);
  gemm_parts::multiply(plan.product, plan, workspace);
}

/// One product for each position in `batch`, on all threads. They share the addend.
template <class Real>
[[gnu::noinline]] void gemm(const Gemm<Real>& product, const GemmBatch& batch = {}) {
  using namespace gemm_parts;
  const Index count = batch.shape.numel(), area = product.rows * product.columns;
  if (count * area == 0) return;
  const Plan<Real> planned = plan(product);
  const Gemm<Real>& p = planned.product;
  const Index slices = depth_slices(count * area, p.depth), slice_depth = ceil_div(p.depth, slices);
  LazyScratch<Real> scratch;
  Real* const partial_sums = slices > 1 ? scratch.reserve(count * slices * area) : nullptr;

  // Each part packs its own rows of a and columns of b, so parts are kept square. There is one for each thread, and up
  // to four where they stay large, since threads seldom run at the same speed.
  const Index threads = get_num_threads(), panel = panel_width<Real>(p.columns);
  const Index work = p.rows * round_up(p.columns, lanes<Real>) * (slice_depth + lanes<Real>);
  const Index each = smaller(4, larger(1, count * slices * area / (threads * staged_side * staged_side)));
  const Index wanted = threads == 1 ? 1 : smaller(ceil_div(each * threads, count * slices), work / multiply_grain);
  Index rows = p.rows, columns = p.columns;
  while (ceil_div(p.rows, rows) * ceil_div(p.columns, columns) < wanted) {
    if (columns > panel && rows < 2 * columns) {
      columns = round_up(columns / 2, panel);
    } else if (rows > 2 * max_tile_rows) {
      rows = ceil_div(rows, 2);
    } else {
      break;
    }
  }
  const Index across = ceil_div(p.columns, columns), parts = ceil_div(p.rows, rows) * across;

  parallel_for(count * slices * parts, multiply_grain / (work / parts), [&](Index begin, Index end) {
    GemmWorkspace<Real> workspace;
    for (Index task = begin; task < end; ++task) {
      const Index part = task % parts, slice = task / parts % slices, item = task / parts / slices;
      const GemmBatch::Offsets at = batch.offsets(item);
      Gemm<Real> mine = p;
      mine.depth = smaller(slice_depth, p.depth - slice * slice_depth);
      mine.a = p.a.shifted(planned.turned ? at.b : at.a).from(0, slice * slice_depth);
      mine.b = p.b.shifted(planned.turned ? at.a : at.b).from(slice * slice_depth, 0);
      mine.result = p.result.shifted(at.result);
      if (slices > 1) mine.result = {partial_sums + (item * slices + slice) * area, p.columns, 1};
      if (slices > 1) mine.epilogue = nullptr;
      if (slice > 0) mine.addend = {};
      multiply(mine.part(part / across * rows, part % across * columns, rows, columns), planned, workspace);
    }
  });
  for (Index item = 0; slices > 1 && item < count; ++item) {
    add_partial_sums(partial_sums + item * slices * area, area, slices, area);
    const OutputMatrix<Real> result = p.result.shifted(batch.offsets(item).result);
    result.write(partial_sums + item * slices * area, p.columns, p.rows, p.columns);
    if (p.epilogue) p.epilogue->finish_corner(result, p.rows, p.columns);
  }
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
