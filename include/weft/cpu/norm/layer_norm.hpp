#pragma once

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/norm/operands.hpp"
#include "weft/cpu/norm/sum_rows.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

struct RowMeans {
  double first, second;
};

/// The means of the two sums that `add(first, second, column, count)` adds to, a vector at a time.
template <class C, class Add>
[[gnu::always_inline]] inline RowMeans row_means(Index width, double inverse_width, Add add) {
  constexpr Index longest_run = 64 * lanes<C>;  // before double takes over
  RowMeans sums{};
  for (Index start = 0; start < width; start += longest_run) {
    Vec<C> first = 0, second = 0;
    const Index end = smaller(start + longest_run, width);
    for (Index column = start; column < end; column += lanes<C>) add(first, second, column, end - column);
    sums.first += sum_lanes(first);
    sums.second += sum_lanes(second);
  }
  return {sums.first * inverse_width, sums.second * inverse_width};
}

template <class C>
[[gnu::always_inline]] inline Vec<C> load_or(const C* values, Index column, Index count, int absent) {
  return values == nullptr ? Vec<C>(absent) : load(values + column, count);
}

/// Sums about the row's first element, and again about the mean if that element proves to be far out.
template <class T>
[[gnu::always_inline]] inline Moments measure_row(const T* row, const RowNorm& norm, double inverse_width) {
  using C = Compute<T>;
  using V = Vec<C>;
  C center = norm.centered ? static_cast<C>(row[0]) : 0;
  for (bool last_try = false;; last_try = true) {
    const auto [offset, square] =
        row_means<C>(norm.width, inverse_width, [&](V& sum, V& squares, Index column, Index count) {
          V d = load(row + column, count) - center;
          if (count < V::size) d = first_lanes(d, count);
          sum += d;
          squares = fma(d, d, squares);
        });
    const Moments moments = Moments::around(center, norm.centered ? offset : 0, square);
    if (last_try || !moments.is_far_from(center)) return moments;
    center = static_cast<C>(moments.mean);
  }
}

template <class T>
[[gnu::noinline]] void layer_norm_forward(const RowNorm& sizes, const NormForward<T>& operands) {
  using C = Compute<T>;
  using V = Vec<C>;
  if (sizes.width == 0) return;
  parallel_for(sizes.rows, grain_for(sizes.width), [&](Index begin, Index end) {
    // Copies, which the compiler knows that no store can change.
    const RowNorm norm = sizes;
    const NormForward<T> job = operands;
    const double inverse_width = 1 / static_cast<double>(norm.width);
    // A few rows are measured before any is written, so that their long chains of dependent steps overlap.
    const Index batch = ceil_div(2048, norm.width);
    for (Index first = begin; first < end; first += batch) {
      const Index last = smaller(first + batch, end);
      for (Index row = first; row < last; ++row)
        job.moments[row] = measure_row(job.input + row * norm.width, norm, inverse_width);
      for (Index row = first; row < last; ++row) {
        const Moments moments = job.moments[row];
        const double inverse_deviation = moments.inverse_deviation(job.eps);
        const auto center = static_cast<C>(moments.mean);
        const V scale = inverse_deviation, shift = (center - moments.mean) * inverse_deviation;
        for (Index column = 0; column < norm.width; column += V::size) {
          const Index at = row * norm.width + column, count = norm.width - column;
          const V standard = fma(load(job.input + at, count) - center, scale, shift);
          store(job.output + at,
                fma(standard, load_or(job.weight, column, count, 1), load_or(job.bias, column, count, 0)), count);
        }
      }
    }
  });
}

/// Adds the row's share of the parameters' gradients to the two sums, unless they are null.
template <class T>
[[gnu::always_inline]] inline void layer_norm_backward_row(const RowNorm norm, const NormBackward<T> job, Index row,
                                                           Compute<T>* weight_sums, Compute<T>* bias_sums) {
  using C = Compute<T>;
  using V = Vec<C>;
  const Moments moments = job.moments[row];
  const double inverse_deviation = moments.inverse_deviation(job.eps);
  const auto center = static_cast<C>(moments.mean);
  const V scale = inverse_deviation, shift = (center - moments.mean) * inverse_deviation;
  const T *const input = job.input + row * norm.width, *const grad = job.grad + row * norm.width;

  const RowMeans means =
      row_means<C>(norm.width, 1 / static_cast<double>(norm.width), [&](V& sum, V& product, Index column, Index count) {
        V standard = fma(load(input + column, count) - center, scale, shift);
        if (count < V::size) standard = first_lanes(standard, count);
        const V g = load(grad + column, count), weighted = g * load_or(job.weight, column, count, 1);
        sum += weighted;
        product = fma(weighted, standard, product);
        if (weight_sums == nullptr) return;
        store(weight_sums + column, fma(g, standard, load(weight_sums + column)));
        store(bias_sums + column, g + load(bias_sums + column));
      });
  if (job.grad_input == nullptr) return;

  const V level = norm.centered ? -means.first : 0, slope = -means.second;
  for (Index column = 0; column < norm.width; column += V::size) {
    const Index count = norm.width - column;
    const V standard = fma(load(input + column, count) - center, scale, shift);
    const V weighted = fma(load(grad + column, count), load_or(job.weight, column, count, 1), level);
    store(job.grad_input + row * norm.width + column, fma(standard, slope, weighted) * scale, count);
  }
}

template <class T>
[[gnu::noinline]] void layer_norm_backward(const RowNorm& norm, const NormBackward<T>& job) {
  if (norm.width == 0) return;
  // Rows that share partial sums: a hundred or more blocks where there are rows enough, and no long sums in float.
  const Index block_size = smaller(larger(norm.rows / 128, 16), 128), blocks = ceil_div(norm.rows, block_size);
  const bool has_affine = job.grad_weight != nullptr || job.grad_bias != nullptr;
  const AffineSums<Compute<T>> affine(has_affine ? blocks : 0, norm.width);
  parallel_for(blocks, grain_for(block_size * norm.width), [&](Index begin, Index end) {
    for (Index block = begin; block < end; ++block) {
      if (has_affine) affine.clear(block, 0, norm.width);
      for (Index row = block * block_size; row < smaller((block + 1) * block_size, norm.rows); ++row) {
        layer_norm_backward_row(norm, job, row, has_affine ? affine.weight(block) : nullptr,
                                has_affine ? affine.bias(block) : nullptr);
      }
    }
  });
  if (has_affine) affine.finish(job.grad_weight, job.grad_bias);
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
