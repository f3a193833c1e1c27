#pragma once

#include "weft/cpu/attention/block.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace attention {

/// What forward gave, and the gradient of its output.
template <class Real>
struct Outcome {
  Matrices<Real> output, grad;
  const Real* statistics;
};

/// Dense results with a matrix for each head, or null for those that are not wanted.
template <class Real>
struct Gradients {
  Real *q = nullptr, *k = nullptr, *v = nullptr;
  /// (heads, queries, keys), or (heads, keys) if `mask_is_one_row`.
  Real* mask = nullptr;
  bool mask_is_one_row = false;
};

/// Whether the gradients must start as zeros. Otherwise the first block to reach an element overwrites it.
template <class Real>
bool needs_zeros(const Problem<Real>& p) {
  return p.causal || p.queries == 0 || p.keys == 0;
}

template <class Real>
class BackwardBlock {
 public:
  BackwardBlock(const Problem<Real>& problem, const Outcome<Real>& outcome)
      : p_(problem), outcome_(outcome), block_(problem) {}

  /// Adds the share of one block of queries and keys [key, key_end) to `wanted`.
  [[gnu::noinline]] void run(const Gradients<Real>& wanted, Index head, Index number, Index key, Index key_end) {
    if (p_.causal && key >= (number + 1) * block_queries) return;
    start(head, number);
    const Index count = block_.count, pitch = block_.pitch;
    const bool keys_begun = number > 0 || p_.causal;
    for (key_end = smaller(key_end, block_.key_end); key < key_end; key += block_keys) {
      const Index rows = smaller(block_keys, key_end - key), key_row = head * p_.keys + key;
      Real* const weights = block_.scores(key, rows);
      Real* const slopes = slopes_.reserve(rows * pitch);
      const InputMatrix<Real> turned_grad{turned_grad_.reserve(0), pitch, 1};
      multiply(rows, pitch, p_.value_depth, slopes, block_.v.from(key, 0), turned_grad, false);
      const Real scale = wanted.mask ? 1 : p_.scale;
      if (p_.dropout.probability > 0) {
        differentiate<true>(weights, slopes, key, rows, scale);
      } else {
        differentiate<false>(weights, slopes, key, rows, scale);
      }
      if (wanted.mask) {
        write_mask_gradient(wanted, slopes, key, rows, keys_begun);
        for (Index at = 0; at < rows * pitch; at += lanes<Real>) store(slopes + at, load(slopes + at) * p_.scale);
      }
      if (wanted.v) {
        multiply(rows, p_.value_depth, count, wanted.v + key_row * p_.value_depth, {weights, pitch, 1}, grad_,
                 keys_begun);
      }
      if (wanted.k)
        multiply(rows, p_.depth, count, wanted.k + key_row * p_.depth, {slopes, pitch, 1}, block_.q, keys_begun);
      if (wanted.q) {
        Real* const result = wanted.q + (head * p_.queries + block_.first) * p_.depth;
        multiply(count, p_.depth, rows, result, {slopes, 1, pitch}, block_.k.from(key, 0), key > 0);
      }
    }
  }

 private:
  void start(Index head, Index number) {
    block_.start(head, number);
    grad_ = p_.of(outcome_.grad, head).from(block_.first, 0).rounded(p_.rounding);
    const Real* const grad = block_.turn(grad_, p_.value_depth, turned_grad_);
    const Real* const output = block_.turn(p_.of(outcome_.output, head).from(block_.first, 0), p_.value_depth, slopes_);
    const Real* const tops = outcome_.statistics + head * 2 * p_.queries + block_.first;
    for (Index at = 0; at < block_.pitch; at += lanes<Real>) {
      Vec<Real> sum = 0;
      for (Index k = at; k < p_.value_depth * block_.pitch; k += block_.pitch) sum += load(grad + k) * load(output + k);
      store(mean_slope_ + at, sum);
      store(top_ + at, load(tops + at, block_.count - at));
      store(reciprocal_ + at, load(tops + p_.queries + at, block_.count - at));
    }
  }

  /// Scores become the weights that forward used, and the gradient of those becomes `scale` times that of the scores.
  template <bool drops>
  void differentiate(Real* scores, Real* slopes, Index key, Index rows, Real scale) const {
    const Index pitch = block_.pitch;
    for (Index row = 0; row < rows; ++row, scores += pitch, slopes += pitch) {
      alignas(64) Real factors[block_queries];
      if constexpr (drops) block_.dropout_factors(key + row, factors);
      for (Index at = 0; at < pitch; at += lanes<Real>) {
        const Vec<Real> weight = weight_for(load(scores + at) - load(top_ + at)) * load(reciprocal_ + at);
        const Vec<Real> factor = drops ? load(factors + at) : Vec<Real>(1);
        store(scores + at, weight * factor);
        store(slopes + at, weight * (load(slopes + at) * factor - load(mean_slope_ + at)) * scale);
      }
    }
  }

  void write_mask_gradient(const Gradients<Real>& wanted, const Real* slopes, Index key, Index rows, bool begun) const {
    if (!wanted.mask_is_one_row) {
      Real* const corner = wanted.mask + (block_.head * p_.queries + block_.first) * p_.keys + key;
      return OutputMatrix<Real>(corner, 1, p_.keys).write(slopes, block_.pitch, rows, block_.count);
    }
    for (Index row = 0; row < rows; ++row) {
      Vec<Real> sum = 0;
      for (Index at = 0; at < block_.count; at += lanes<Real>) {
        sum += load(slopes + row * block_.pitch + at, block_.count - at);
      }
      Real& total = wanted.mask[block_.head * p_.keys + key + row];
      total = (begun ? total : 0) + sum_lanes(sum);
    }
  }

  [[gnu::noinline]] void multiply(Index rows, Index columns, Index depth, Real* result, const InputMatrix<Real>& a,
                                  const InputMatrix<Real>& b, bool accumulate) {
    Gemm<Real> product{rows, columns, depth, {result, columns, 1}, a, b};
    if (accumulate) product.addend = {result, columns, 1};
    if (columns > 0) block_.multiply(product);
  }

  alignas(64) Real top_[block_queries], reciprocal_[block_queries];
  /// The mean gradient of each query's weights, weighted by them.
  alignas(64) Real mean_slope_[block_queries];
  const Problem<Real>& p_;
  const Outcome<Real>& outcome_;
  Block<Real> block_;
  InputMatrix<Real> grad_;
  LazyScratch<Real> turned_grad_, slopes_;
};

/// A thread takes a whole head. If heads are too few for that, each block is worked out twice: for its keys by one
/// thread and for its queries by another. Every sum has the same terms in the same order either way.
template <class Real>
[[gnu::noinline]] void backward(const Problem<Real>& p, const Outcome<Real>& outcome, const Gradients<Real>& wanted) {
  const Index heads = p.heads.numel(), query_blocks = p.query_blocks(), key_blocks = ceil_div(p.keys, block_keys);
  const bool split = smaller(get_num_threads(), heads * key_blocks) >= 2 * heads;
  const Index parts = split ? key_blocks + query_blocks : 1;
  Gradients<Real> of_keys = wanted;
  of_keys.q = nullptr;
  const Index work = larger(2 * p.block_work() * query_blocks / larger(parts, 1), 1);
  parallel_for(heads * parts, multiply_grain / work, [&](Index begin, Index end) {
    BackwardBlock<Real> block(p, outcome);
    for (Index task = begin; task < end; ++task) {
      const Index head = task / parts, part = task % parts;
      if (split && part >= key_blocks) {
        if (wanted.q) block.run({.q = wanted.q}, head, part - key_blocks, 0, p.keys);
        continue;
      }
      for (Index number = 0; number < query_blocks; ++number) {
        block.run(split ? of_keys : wanted, head, number, part * block_keys, split ? (part + 1) * block_keys : p.keys);
      }
    }
  });
}

}  // namespace attention
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
