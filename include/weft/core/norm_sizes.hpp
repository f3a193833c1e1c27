#pragma once

#include "weft/core/shape.hpp"

// What the normalisation kernels of every device are told, and what they find.
namespace weft::detail {

/// A tensor seen as (samples, channels, positions).
struct NormSizes {
  Index samples, channels, positions;

  constexpr Index numel() const { return samples * channels * positions; }
};

/// A contiguous matrix whose rows are each normalised, with a weight and a bias for every column.
struct RowNorm {
  Index rows, width;
  /// False for RMS normalisation, which takes the mean to be 0.
  bool centered;
};

/// The mean and biased variance of a set. Double, because a mean rounded to float can be off by much of the spread.
struct Moments {
  double mean, variance;

  /// From the means of d and of its square, where d = x - center.
  static constexpr Moments around(double center, double offset, double square) {
    const double variance = square - offset * offset;
    return {center + offset, variance < 0 ? 0 : variance};
  }
  /// Whether the variance has lost digits by being measured around `center`.
  constexpr bool is_far_from(double center) const { return (mean - center) * (mean - center) > 4 * variance; }
  double inverse_deviation(double eps) const { return 1 / __builtin_sqrt(variance + eps); }
};

}  // namespace weft::detail
