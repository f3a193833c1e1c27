#pragma once

#include <cstdint>

#include "weft/core/generator.hpp"
#include "weft/cpu/gemm.hpp"
#include "weft/cpu/math/exponential.hpp"
#include "weft/cpu/random.hpp"

// Attention works on one block of keys by queries at a time, so its memory is linear in the sequence length. A block
// has a row for each key and a lane for each query, which leaves the softmax no sums across lanes.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace attention {

/// One group of random words drops or keeps the queries of one row.
inline constexpr Index block_queries = words_per_group<std::uint32_t>, block_keys = 128;

/// Which attention weights are dropped: a function of the position, so that backward can work it out again.
struct Dropout {
  double probability = 0;
  Generator start{};

  static Index groups(Index heads, Index queries, Index keys) {
    return heads * ceil_div(queries, block_queries) * keys;
  }

  /// The factors, 0 or 1 / (1 - probability), of the block_queries weights in row number `group`.
  template <class Real>
  void factors(Index group, Real* out) const {
    alignas(64) std::uint32_t words[block_queries];
    random_group(start, group, words);
    const auto threshold = static_cast<std::uint32_t>((1 - probability) * 0x1p31);
    const Vec<Real> kept = probability < 1 ? 1 / (1 - probability) : 0;
    for (Index at = 0; at < block_queries; at += lanes<Real>) {
      const auto keep = (load<std::uint32_t, lanes<Real>>(words + at) >> 1) < threshold;
      store(out + at, where(convert<SameWidthInt<Real>>(keep), kept, 0));
    }
  }
};

/// A matrix for each position on the leading axes, which are called heads here.
template <class Real>
struct Matrices {
  InputMatrix<Real> first = {};
  Strides steps = {};
};

template <class Real>
struct Problem {
  Shape heads;
  Index queries, keys, depth, value_depth;
  Matrices<Real> q, k, v;
  /// (queries, keys) of numbers to add to the scores, or with `allowed` only the strides of that.
  Matrices<Real> mask;
  const bool* allowed;
  Real scale;
  bool causal;
  Dropout dropout;
  /// Rounds the operands of every product, the weights among them. Null leaves them as they are.
  const AutocastKernels* rounding = nullptr;

  Index query_blocks() const { return ceil_div(queries, block_queries); }
  Index offset(const Strides& steps, Index head) const {
    Index result = 0;
    for (int axis = heads.rank() - 1; axis >= 0; head /= heads[axis--]) result += head % heads[axis] * steps[axis];
    return result;
  }
  InputMatrix<Real> of(const Matrices<Real>& all, Index head) const {
    return all.first.shifted(offset(all.steps, head));
  }
  /// About how many multiply-adds one block of queries takes in one product.
  Index block_work() const { return smaller(queries, block_queries) * keys * (depth + value_depth + 32); }
};

/// e^x for x of about 0 or less. Results too small to matter are 0, as subnormal numbers are slow to multiply.
template <class Real>
[[gnu::always_inline]] inline Vec<Real> weight_for(Vec<Real> x) {
  const Vec<Real> least = sizeof(Real) == 4 ? -70 : -600;
  const auto split = split_exp(max(least, x));
  return where(x < least, 0, scale_by_exponent(split.excess + 1, split));
}

/// One thread's view of a block of queries, and its space for their scores.
template <class Real>
class Block {
 public:
  explicit Block(const Problem<Real>& problem) : p_(problem) {}

  [[gnu::noinline]] void start(Index head_number, Index block_number) {
    head = head_number;
    first = block_number * block_queries;
    count = smaller(block_queries, p_.queries - first);
    pitch = round_up(count, lanes<Real>);
    key_end = p_.causal ? smaller(p_.keys, first + count) : p_.keys;
    q = p_.of(p_.q, head).from(first, 0);
    k = p_.of(p_.k, head);
    v = p_.of(p_.v, head);
    first_group_ = (head * p_.query_blocks() + block_number) * p_.keys;
    Real* const turned = turn(q, p_.depth, queries_);
    if (!p_.rounding) scale(turned, p_.depth);
  }

  [[gnu::noinline]] void multiply(Gemm<Real> product) {
    product.a = product.a.rounded(p_.rounding);
    product.b = product.b.rounded(p_.rounding);
    gemm_serial(product, gemm_);
  }

  /// `columns` of each query's row of `matrix`, as rows with a lane for each query.
  Real* turn(const InputMatrix<Real>& matrix, Index columns, LazyScratch<Real>& space) const {
    Real* const turned = space.reserve(columns * pitch);
    const bool same_for_all = matrix.row_stride == 0;
    matrix.transposed().read(turned, pitch, columns, same_for_all ? pitch : count, !same_for_all);
    return turned;
  }

  /// The scaled and masked scores of `rows` keys from `key` on.
  [[gnu::noinline]] Real* scores(Index key, Index rows) {
    Real* const s = scores_.reserve(rows * pitch);
    multiply({rows, pitch, p_.depth, {s, pitch, 1}, k.from(key, 0), {queries_.reserve(0), pitch, 1}});
    if (p_.rounding) scale(s, rows);  // scaled queries would no longer be bf16 values
    if (p_.allowed != nullptr || p_.mask.first) {
      const Real* const bias =
          turn(p_.allowed ? penalties(key, rows) : p_.of(p_.mask, head).from(first, key), rows, bias_);
      for (Index at = 0; at < rows * pitch; at += lanes<Real>) store(s + at, load(s + at) + load(bias + at));
    }
    for (Index row = larger(first + 1 - key, 0); p_.causal && row < rows; ++row) {
      for (Index at = 0, earlier = key + row - first; at < earlier; at += lanes<Real>) {
        store(s + row * pitch + at, Vec<Real>(-Ieee<Real>::infinity), earlier - at);
      }
    }
    return s;
  }

  void dropout_factors(Index key, Real* out) const { p_.dropout.factors(first_group_ + key, out); }

  /// The queries are [first, first + count), and see keys up to `key_end`. Rows of the block are `pitch` apart.
  Index head = 0, first = 0, count = 0, pitch = 0, key_end = 0;
  InputMatrix<Real> q, k, v;

 private:
  void scale(Real* lines, Index count_of_lines) const {
    const Vec<Real> factor = p_.scale;
    for (Index at = 0, end = count_of_lines * pitch; at < end; at += lanes<Real>)
      store(lines + at, load(lines + at) * factor);
  }

  /// A block of the bool mask as 0 and -infinity.
  InputMatrix<Real> penalties(Index key, Index rows) {
    const Index down = p_.mask.first.row_stride, along = p_.mask.first.column_stride;
    const bool* const allowed = p_.allowed + p_.offset(p_.mask.steps, head) + first * down + key * along;
    const Index distinct = down == 0 ? 1 : count;
    Real* const out = penalties_.reserve(distinct * block_keys);
    for (Index query = 0; query < distinct; ++query) {
      bool gathered[block_keys];
      for (Index at = 0; along != 1 && at < rows; ++at) gathered[at] = allowed[query * down + at * along];
      const bool* const line = along == 1 ? allowed + query * down : gathered;
      for (Index at = 0; at < rows; at += lanes<Real>) {
        const auto flags = convert<SameWidthInt<Real>>(load<bool, lanes<Real>>(line + at, rows - at));
        store(out + query * block_keys + at, where(flags != 0, Vec<Real>(0), -Ieee<Real>::infinity));
      }
    }
    return {out, down == 0 ? 0 : block_keys, 1};
  }

  const Problem<Real>& p_;
  Index first_group_ = 0;
  GemmWorkspace<Real> gemm_;
  LazyScratch<Real> queries_, scores_, bias_, penalties_;
};

}  // namespace attention
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
