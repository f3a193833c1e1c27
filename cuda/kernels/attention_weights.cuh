#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/assign.cuh"
#include "weft/gpu/products.hpp"

// All that attention does between its products. Scores are contiguous (heads..., queries, keys), and a block has a row.
namespace weft::detail::gpu {

/// What dropout multiplies a weight by. As in cpu/attention/block.hpp, a key and 64 queries share 16 Philox blocks, and
/// take word 0 of each, then word 1, and so on.
template <class Real>
class WeightDropout {
 public:
  WeightDropout(const AttentionDropout& dropout, Index queries, Index keys)
      : start_(dropout.start),
        queries_(queries),
        keys_(keys),
        drops_(dropout.probability > 0),
        threshold_(static_cast<std::uint32_t>((1 - dropout.probability) * 0x1p31)),
        kept_(static_cast<Real>(dropout.probability < 1 ? 1 / (1 - dropout.probability) : 0)) {}

  WEFT_DEVICE Real operator()(Index row, Index key) const {
    if (!drops_) return 1;
    constexpr Index blocks = 16, side = 4 * blocks;
    const Index query = row % queries_,
                group = (row / queries_ * ceil_div(queries_, side) + query / side) * keys_ + key;
    const auto bits =
        philox(start_.seed(), start_.offset() + static_cast<std::uint64_t>(group * blocks + query % blocks));
    return bits.word[query % side / blocks] >> 1 < threshold_ ? kept_ : 0;
  }

 private:
  Generator start_;
  Index queries_, keys_;
  bool drops_;
  std::uint32_t threshold_;
  Real kept_;
};

/// The products of queries and keys, and what turns them into logits.
template <class Real>
class ScoreRows {
 public:
  ScoreRows(const AttentionProblem& problem, const View& products, const View& given_statistics)
      : queries(problem.scores[-2]),
        keys(problem.scores[-1]),
        scores(pointer<Real>(products)),
        dropout(problem.dropout, queries, keys),
        statistics_(pointer<Real>(given_statistics)),
        scale_(static_cast<Real>(problem.scale)),
        causal_(problem.causal),
        rows_(rows_of(problem.scores), contiguous::strides(rows_of(problem.scores)), problem.mask.strides, {}) {
    if (!problem.mask.defined) return;
    mask_step_ = problem.mask.strides.back();
    if (problem.mask.dtype == DType::boolean) {
      allowed_ = pointer<bool>(problem.mask);
    } else {
      bias_ = RealElements<Real>(problem.mask);
    }
  }

  static Shape rows_of(const Shape& shape) { return shape.slice(0, shape.rank() - 1); }

  /// Replaces the thread's products in the block's row by logits, and gives the largest. That is never -infinity, so
  /// a row that is all masked gets weights of 0 rather than NaN.
  WEFT_DEVICE Real make_logits(const Block& block) const {
    Real* const line = scores + block.index() * keys;
    const Index last_seen = causal_ ? block.index() % queries : keys, mask_row = rows_.offsets(block.index()).a;
    Real top = std::numeric_limits<Real>::lowest();
    for (Index key = block.thread(); key < keys; key += Block::size) {
      const Index at = mask_row + key * mask_step_;
      Real logit = line[key] * scale_ + (bias_.present() ? bias_.load(at) : Real(0));
      if (key > last_seen || (allowed_ != nullptr && !allowed_[at])) logit = -std::numeric_limits<Real>::infinity();
      line[key] = logit;
      top = logit > top ? logit : top;
    }
    return top;
  }

  WEFT_DEVICE Real& top_of(Index row) const { return statistics_[row + row / queries * queries]; }
  WEFT_DEVICE Real& reciprocal_of(Index row) const { return (&top_of(row))[queries]; }

  Index queries, keys;
  Real* scores;
  WeightDropout<Real> dropout;

 private:
  Real* statistics_;
  Real scale_;
  bool causal_;
  JointAxes rows_;
  Index mask_step_ = 0;
  const bool* allowed_ = nullptr;
  RealElements<Real> bias_;
};

/// Turns the products into weights, after dropout.
template <class Real>
struct AttentionWeights {
  struct Larger {
    WEFT_DEVICE Real operator()(Real a, Real b) const { return a > b ? a : b; }
  };

  ScoreRows<Real> rows;

  WEFT_DEVICE void operator()(const Block& block) const {
    const Index row = block.index();
    Real* const line = rows.scores + row * rows.keys;
    const Real top = block.reduce(rows.make_logits(block), Larger{});
    Real part = 0;
    for (Index key = block.thread(); key < rows.keys; key += Block::size) {
      line[key] = std::exp(line[key] - top);
      part += line[key];
    }
    const Real total = block.sum(part), reciprocal = total == 0 ? 0 : 1 / total;
    for (Index key = block.thread(); key < rows.keys; key += Block::size)
      line[key] *= reciprocal * rows.dropout(row, key);
    if (block.thread() != 0) return;
    rows.top_of(row) = top;
    rows.reciprocal_of(row) = reciprocal;
  }
};

/// Turns the products into the same weights again, and the gradient of those, in `slopes`, into that of the logits.
template <class Real>
struct AttentionSlopes {
  ScoreRows<Real> rows;
  Real* slopes;

  WEFT_DEVICE void operator()(const Block& block) const {
    const Index row = block.index();
    Real *const weights = rows.scores + row * rows.keys, *const terms = slopes + row * rows.keys;
    const Real top = rows.top_of(row), reciprocal = rows.reciprocal_of(row);
    rows.make_logits(block);
    Real part = 0;
    for (Index key = block.thread(); key < rows.keys; key += Block::size) {
      weights[key] = std::exp(weights[key] - top) * reciprocal;
      terms[key] *= weights[key] * rows.dropout(row, key);
      part += terms[key];
    }
    const Real total = block.sum(part);
    for (Index key = block.thread(); key < rows.keys; key += Block::size) {
      terms[key] -= weights[key] * total;
      weights[key] *= rows.dropout(row, key);
    }
  }
};

struct FillCausalMask {
  bool* mask;
  Index keys;

  WEFT_DEVICE void operator()(Index index) const { mask[index] = index % keys <= index / keys; }
};

template <class Real>
struct FillWeightDropout {
  Real* factors;
  WeightDropout<Real> dropout;
  Index keys;

  WEFT_DEVICE void operator()(Index index) const { factors[index] = dropout(index / keys, index % keys); }
};

}  // namespace weft::detail::gpu
