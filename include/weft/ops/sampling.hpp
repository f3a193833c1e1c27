#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "weft/core/checks.hpp"
#include "weft/ops/compare.hpp"
#include "weft/ops/random.hpp"

// Draws from distributions that a tensor describes.
namespace weft {
namespace detail {

template <class T>
void check_weights(const T* weights, Index rows, Index categories, Index fewest_positive) {
  for (Index row = 0; row < rows; ++row) {
    Index positive = 0;
    for (Index k = 0; k < categories; ++k) {
      const auto weight = static_cast<double>(weights[row * categories + k]);
      if (!(weight >= 0) || std::isinf(weight)) {
        fail("multinomial", {"'weights' holds ", weight, ", expected finite numbers of 0 or more."});
      }
      positive += weight > 0 ? 1 : 0;
    }
    if (positive < fewest_positive) {
      fail("multinomial",
           {"row ", row, " of 'weights' has ", positive, " above 0, expected at least ", fewest_positive, "."});
    }
  }
}

template <class T>
void draw_with_replacement(const T* weights, Index categories, const double* uniform, i64* out, Index count) {
  const auto largest = static_cast<double>(*std::max_element(weights, weights + categories));
  std::vector<double> bounds(categories);
  double total = 0;
  for (Index k = 0; k < categories; ++k) bounds[k] = total += static_cast<double>(weights[k]) / largest;
  const auto last = std::lower_bound(bounds.begin(), bounds.end(), total);
  for (Index k = 0; k < count; ++k)
    out[k] = std::upper_bound(bounds.begin(), last, uniform[k] * total) - bounds.begin();
}

template <class T>
void draw_without_replacement(const T* weights, Index categories, const double* uniform, i64* out, Index count) {
  std::vector<std::pair<double, i64>> arrivals;
  for (Index k = 0; k < categories; ++k) {
    const auto weight = static_cast<double>(weights[k]);
    if (weight > 0) arrivals.emplace_back(portable::arrival_time(uniform[k], weight), k);
  }
  std::partial_sort(arrivals.begin(), arrivals.begin() + count, arrivals.end());
  for (Index k = 0; k < count; ++k) out[k] = arrivals[k].second;
}

}  // namespace detail

/// 1 with the probability that each element of `p` gives, and else 0.
template <Floating T, LayoutPolicy Layout>
auto bernoulli(const Tensor<T, Layout>& p, Generator& generator = default_generator()) {
  const auto chances = cast<detail::Compute<T>>(p.detach());
  detail::refuse_any("bernoulli", "'p' holds a number that is no probability, expected all from 0 to 1.",
                     ~((chances >= 0) & (chances <= 1)));
  return cast<T>(rand_like(chances, generator) < chances);
}

/// `count` indices for each row of `weights`, which is (categories) or (rows, categories) and need not sum to 1.
template <Floating T, LayoutPolicy Layout>
Tensor<i64> multinomial(const Tensor<T, Layout>& weights, Index count, bool replacement = false,
                        Generator& generator = default_generator()) {
  static_assert(!detail::WrappedResults<Layout>, "weft::multinomial: cannot draw from a wrapper. Use unwrap.");
  if (weights.rank() != 1 && weights.rank() != 2) {
    detail::fail("multinomial", {"'weights' has shape ", weights.shape(), ", expected 1 or 2 axes."});
  }
  detail::check_at_least("multinomial", "count", count, 1);
  detail::check_has_values("multinomial", detail::body(weights));
  const DynTensor<T> table = detail::packed(detail::erased(weights.detach()));
  const Index categories = weights.size(-1), rows = weights.rank() == 2 ? weights.size(0) : 1;
  const Index fewest = replacement ? 1 : count;
  if (table.device().is_cpu()) {
    detail::check_weights(table.data(), rows, categories, fewest);
  } else if (categories < fewest && rows > 0) {
    detail::fail("multinomial",
                 {"'weights' has shape ", weights.shape(), ", expected at least ", fewest, " in a row."});
  }

  const OnDevice beside(table.device());
  Tensor<i64> result = empty<i64>(weights.shape().with(weights.rank() - 1, count));
  const Index draws = replacement ? count : categories;
  const Tensor<double> uniform = rand<double>({rows, draws}, generator);
  if (table.device().is_cuda()) {
    using detail::gpu_view;
    detail::gpu::table<detail::gpu::Random>().multinomial(gpu_view(table), gpu_view(uniform), gpu_view(result),
                                                          replacement);
    return result;
  }
  const auto draw = replacement ? detail::draw_with_replacement<T> : detail::draw_without_replacement<T>;
  parallel_for(rows, detail::grain_for(16 * (categories + count)), [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      draw(table.data() + row * categories, categories, uniform.data() + row * draws, result.data() + row * count,
           count);
    }
  });
  return result;
}

}  // namespace weft
