#pragma once

#include "weft/cpu/gemm_plan.hpp"
#include "weft/cpu/lookahead.hpp"

// Brings a product's operands into the form that register tiles read, where they are not in it already.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace gemm_parts {

/// How many steps a tile takes over `depth`.
template <class Real>
Index steps_for(const PairKernels<Real>* pairs, Index depth) {
  return pairs ? ceil_div(depth, 2) : depth;
}

/// The columns of b, in panels that are ready for tiles.
template <class Real>
class Panels {
 public:
  Panels(const Gemm<Real>& p, bool dots, const PairKernels<Real>* pairs, LazyScratch<Real>& scratch)
      : width(dots ? p.columns : panel_width<Real>(p.columns)),
        p_(p),
        dots_(dots),
        // Rows that lie far apart fall into few cache sets, which matters only if they are read again and again.
        in_place_(p.b.native() &&
                  (dots ? p.b.row_stride == 1
                        : p.b.column_stride == 1 && (p.rows <= few_rows || p.b.row_stride <= near_panels * width))),
        kept_(p.rows > strip_rows),
        pairs_(pairs),
        scratch_(scratch) {}

  /// Points `tile` at the panel that starts at `column`.
  void choose(Index column, bool first_use, RegisterTile<Real>& tile) const {
    tile.columns = smaller(width, p_.columns - column);
    if (in_place_ && (dots_ || tile.columns % lanes<Real> == 0)) {
      tile.b = p_.b.native() + column;
      tile.b_step = dots_ ? p_.b.column_stride : p_.b.row_stride;
      return;
    }
    Real* const packed = storage(column);
    tile.b = packed;
    tile.b_step = dots_ ? p_.depth : width;
    if (!first_use) return;
    if (dots_) return p_.b.transposed().read(packed, p_.depth, p_.columns, p_.depth);
    if (pairs_) return pairs_->pair_rows(p_.b.from(0, column), packed, width, p_.depth, tile.columns);
    p_.b.from(0, column).read(packed, width, p_.depth, tile.columns, true);
  }

  /// What choose() will read.
  Lookahead::Range memory(Index column, bool first_use) const {
    const Index columns = smaller(width, p_.columns - column);
    if (columns <= 0 || in_place_) return {};
    if (!first_use) return InputMatrix<Real>(storage(column), 0, 1).memory(1, steps_for(pairs_, p_.depth) * width, 0);
    const InputMatrix<Real> b = p_.b.from(0, column);
    if (b.row_stride == 1) return b.memory(columns, p_.depth, b.column_stride);
    return b.column_stride == 1 ? b.memory(p_.depth, columns, b.row_stride) : Lookahead::Range{};
  }

  bool in_place() const { return in_place_; }

  const Index width;

 private:
  Real* storage(Index column) const {
    const Index steps = steps_for(pairs_, p_.depth);
    return kept_ ? scratch_.reserve(round_up(p_.columns, width) * steps) + column * steps
                 : scratch_.reserve(width * steps);
  }

  const Gemm<Real>& p_;
  bool dots_, in_place_, kept_;
  const PairKernels<Real>* pairs_;
  LazyScratch<Real>& scratch_;
};

/// Some rows of a, ready for tiles.
template <class Real>
struct Strip {
  const Real* first;
  Index pitch, step;
};

template <class Real>
Strip<Real> pack_strip(const InputMatrix<Real>& a, Index rows, Index depth, const PairKernels<Real>* pairs,
                       LazyScratch<Real>& scratch) {
  const bool by_columns = a.row_stride == 1 && a.column_stride != 1;
  if (const Real* const stored =
          pairs && a.column_stride == 1 && depth % 2 == 0 ? stored_pairs(a, a.row_stride) : nullptr) {
    return {stored, a.row_stride / 2, 1};
  }
  const Index steps = steps_for(pairs, depth), pitch = uncrowded<Real>(by_columns ? rows : steps);
  Real* const packed = scratch.reserve((by_columns ? steps : rows) * pitch);
  if (by_columns) {
    pairs ? pairs->pair_rows(a.transposed(), packed, pitch, depth, rows)
          : a.transposed().read(packed, pitch, depth, rows);
    return {packed, 1, pitch};
  }
  pairs ? pairs->pair_columns(a, packed, pitch, rows, depth) : a.read(packed, pitch, rows, depth);
  return {packed, pitch, 1};
}

}  // namespace gemm_parts
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
