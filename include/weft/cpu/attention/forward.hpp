#pragma once

#include "weft/cpu/attention/block.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace attention {

template <class Real>
void scale_rows(Real* rows, Index pitch, Index count, const Real* factors) {
  for (Index row = 0; row < count; ++row) {
    for (Real* at = rows + row * pitch; at != rows + (row + 1) * pitch; at += lanes<Real>) {
      store(at, load(at) * factors[row]);
    }
  }
}

/// The softmax of a block of queries over the keys so far.
template <class Real>
struct RunningSoftmax {
  /// The largest score, which is taken from all before they are raised. It is the lowest finite number while all are
  /// masked, so that their weights are 0 rather than NaN.
  alignas(64) Real top[block_queries];
  alignas(64) Real total[block_queries];
  /// What the last keys did to the weights of the earlier ones.
  alignas(64) Real correction[block_queries];

  RunningSoftmax() {
    for (Index at = 0; at < block_queries; at += lanes<Real>) {
      store(top + at, Vec<Real>(std::numeric_limits<Real>::lowest()));
      store(total + at, Vec<Real>(0));
    }
  }

  /// Turns scores into weights that are still to be divided by `total`.
  void absorb(Real* scores, Index rows, Index pitch) {
    for (Index at = 0; at < pitch; at += lanes<Real>) {
      Real* const column = scores + at;
      Vec<Real> high = load(top + at), other = high, sum = 0;
      for (Index row = 0; row < rows; row += 2) {
        high = max(load(column + row * pitch), high);
        other = max(load(column + smaller(row + 1, rows - 1) * pitch), other);
      }
      high = max(high, other);
      for (Index row = 0; row < rows; ++row) {
        const Vec<Real> weight = weight_for(load(column + row * pitch) - high);
        store(column + row * pitch, weight);
        sum += weight;
      }
      const Vec<Real> shrink = weight_for(load(top + at) - high);
      store(correction + at, shrink);
      store(total + at, fma(load(total + at), shrink, sum));
      store(top + at, high);
    }
  }
};

/// `output` is dense (heads, queries, value_depth). `statistics` (heads, 2, queries) gets each query's top score and
/// the reciprocal of its total, which is 0 if it sees no key. Their logarithmic sum would lose the total to a huge
/// mask.
template <class Real>
[[gnu::noinline]] void forward(const Problem<Real>& p, const OutputMatrix<Real>& output, Real* statistics) {
  const Index blocks = p.query_blocks(), width = round_up(p.value_depth, lanes<Real>);
  parallel_for(p.heads.numel() * blocks, multiply_grain / larger(p.block_work(), 1), [&](Index begin, Index end) {
    Block<Real> block(p);
    const Scratch<Real> sums(block_queries * width);
    for (Index at = 0; at < block_queries * width; at += lanes<Real>) store(&sums[at], Vec<Real>(0));
    for (Index task = begin; task < end; ++task) {
      // Under a causal mask late blocks cost more, so they alternate with early ones.
      const Index turn = task % blocks;
      block.start(task / blocks, turn % 2 == 0 ? turn / 2 : blocks - 1 - turn / 2);
      const Index count = block.count, pitch = block.pitch;
      RunningSoftmax<Real> softmax;
      for (Index key = 0; key < block.key_end; key += block_keys) {
        const Index rows = smaller(block_keys, block.key_end - key);
        Real* const weights = block.scores(key, rows);
        softmax.absorb(weights, rows, pitch);
        for (Index row = 0; p.dropout.probability > 0 && row < rows; ++row) {
          alignas(64) Real factors[block_queries];
          block.dropout_factors(key + row, factors);
          Real* const line = weights + row * pitch;
          for (Index at = 0; at < pitch; at += lanes<Real>) store(line + at, load(line + at) * load(factors + at));
        }
        Gemm<Real> product{
            count, p.value_depth, rows, {sums.data(), width, 1}, {weights, 1, pitch}, block.v.from(key, 0)};
        if (key > 0) {
          scale_rows(sums.data(), width, count, softmax.correction);
          product.addend = {sums.data(), width, 1};
        }
        if (p.value_depth > 0) block.multiply(product);
      }
      Real* const tops = statistics + block.head * 2 * p.queries + block.first;
      for (Index at = 0; at < count; at += lanes<Real>) {
        const Vec<Real> total = load(softmax.total + at), reciprocal = where(total == 0, 0, 1 / total);
        store(softmax.total + at, reciprocal);
        store(tops + at, load(softmax.top + at), count - at);
        store(tops + p.queries + at, reciprocal, count - at);
      }
      scale_rows(sums.data(), width, count, softmax.total);
      output.from(block.head * p.queries + block.first, 0).write(sums.data(), width, count, p.value_depth);
    }
  });
}

}  // namespace attention
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
