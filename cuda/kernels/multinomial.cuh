#pragma once

#include <cmath>
#include <limits>

#include "kernels/ordered_elements.cuh"
#include "weft/core/distributions.hpp"

// A block takes each row of weights.
namespace weft::detail::gpu::draws {

struct WeightRows {
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  OrderedElements weights;
  Index categories, fewest_positive;
  Faults bad_weight, too_few;

  /// A weight that is refused counts as 0, so that what is drawn is still a category.
  WEFT_DEVICE double at(Index row, Index k) const {
    const auto weight = weights.get<double>(row * categories + k);
    if (weight >= 0 && weight < infinity) return weight;
    bad_weight.report(row);
    return 0;
  }

  /// Checks the block's row, and gives its largest weight.
  template <class Block>
  WEFT_DEVICE double survey(const Block& block) const {
    Index positive = 0;
    double largest = 0;
    for (Index k = block.thread(); k < categories; k += Block::size) {
      const double weight = at(block.index(), k);
      positive += weight > 0 ? 1 : 0;
      largest = std::fmax(largest, weight);
    }
    if (block.sum(positive) < fewest_positive && block.thread() == 0) too_few.report(block.index(), fewest_positive);
    return block.reduce(largest, [](double a, double b) { return std::fmax(a, b); });
  }
};

struct ArrivalTimes {
  WeightRows rows;
  const double* uniform;
  double* times;

  template <class Block>
  WEFT_DEVICE void operator()(const Block& block) const {
    rows.survey(block);
    for (Index k = block.thread(); k < rows.categories; k += Block::size) {
      const Index at = block.index() * rows.categories + k;
      const double weight = rows.at(block.index(), k);
      times[at] = weight > 0 ? portable::arrival_time(uniform[at], weight) : WeightRows::infinity;
    }
  }
};

struct DrawWithReplacement {
  struct Shared {
    double totals[Block::size];
  };

  WeightRows rows;
  const double* uniform;
  /// Room for each row's running sums.
  double* all_bounds;
  i64* out;
  Index count;

  WEFT_DEVICE void operator()(const Block& block, Shared& shared) const {
    const Index row = block.index(), categories = rows.categories, share = blocks_for(categories, Block::size);
    const Index begin = block.thread() * share, end = begin + share < categories ? begin + share : categories;
    const double largest = rows.survey(block);
    double* const bounds = all_bounds + row * categories;

    // Each thread's sums begin exactly where those before it end, so a weight of 0 spans nothing.
    double sum = 0, before = 0;
    for (Index k = begin; k < end; ++k) bounds[k] = sum += largest > 0 ? rows.at(row, k) / largest : 0;
    shared.totals[block.thread()] = sum;
    block.barrier();
    for (int other = 0; other < block.thread(); ++other) before += shared.totals[other];
    for (Index k = begin; k < end; ++k) bounds[k] += before;
    block.barrier();

    const double total = bounds[categories - 1];
    for (Index k = block.thread(); k < count; k += Block::size) {
      const double point = uniform[row * count + k] * total;
      Index low = 0, high = categories - 1;
      while (low < high) {
        const Index middle = (low + high) / 2;
        if (bounds[middle] > point || bounds[middle] == total) {
          high = middle;
        } else {
          low = middle + 1;
        }
      }
      out[row * count + k] = low;
    }
  }
};

}  // namespace weft::detail::gpu::draws
