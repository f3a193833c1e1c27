#pragma once

#include <cmath>

#include "lines.cuh"
#include "platform.cuh"
#include "weft/core/norm_sizes.hpp"

// The arithmetic that all norms share.
namespace weft::detail::gpu::linewise {

/// The sums of d and of its square over a part, where d = x - center. Each batch is summed about its own first element,
/// which loses nothing however large the mean, and is moved to `center` in double. So the input is read once.
template <class T>
WEFT_DEVICE Sums sums_about(const Lane& lane, const T* input, double center) {
  using C = Compute<T>;
  Sums total{};
  lane.each_batch([&](const Batch& batch) {
    const C origin = input[batch[0].offset];
    C sum = 0, squares = 0, count = 1;
    WEFT_UNROLL
    for (int k = 1; k < batch_size; ++k) {
      const C d = static_cast<C>(input[batch[k].offset]) - origin;  // 0 past the end
      sum += d;
      squares += d * d;
      count += batch.has(k) ? 1 : 0;
    }
    const double shift = origin - center, moved = sum + count * shift;
    total = total + Sums{moved, squares + shift * (sum + moved)};
  });
  return lane.combine(total, Add{});
}

WEFT_DEVICE inline Moments moments_from(Sums sums, double center, Index count) {
  const auto size = static_cast<double>(count);
  return Moments::around(center, sums.first / size, sums.second / size);
}

WEFT_DEVICE inline double inverse_deviation(const Moments& moments, double eps) {
  return 1 / std::sqrt(moments.variance + eps);
}

template <class C>
WEFT_DEVICE C parameter(const C* values, Index at, int absent) {
  return values == nullptr ? static_cast<C>(absent) : values[at];
}

/// Where the gradients of a weight and a bias go. Either may be null.
template <class C>
struct AffineGradients {
  C *weight, *bias;

  constexpr bool wanted() const { return weight != nullptr || bias != nullptr; }
  /// From the sums of the gradient, and of its product with the standardised input.
  WEFT_DEVICE void store(Index at, Sums sums) const {
    if (bias != nullptr) bias[at] = static_cast<C>(sums.first);
    if (weight != nullptr) weight[at] = static_cast<C>(sums.second);
  }
};

template <class C>
struct AddUpAffine {
  const Sums* sums;
  AffineGradients<C> affine;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const Sums total = lane.fold<Sums>(Add{}, [&](Place at) { return sums[at.offset]; });
    if (lane.leads()) affine.store(lane.line(), total);
  }
};

/// Sets the gradients of `count` parameters from (count, parts) sums. No parts give zeros.
template <class C>
void add_up_affine(Device device, Index count, const Sums* sums, Index parts, const AffineGradients<C>& affine) {
  launch_lines(device, Lines(count, parts, 1), AddUpAffine<C>{sums, affine});
}

}  // namespace weft::detail::gpu::linewise
