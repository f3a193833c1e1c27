#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "kernels/tensor_lists.cuh"
#include "weft/gpu/optimizers.hpp"

// Norms of many tensors taken as one vector, and their scaling. Sums are in double, and in an order that the sizes fix.
namespace weft::detail::gpu::lists {

inline constexpr double unbounded = std::numeric_limits<double>::infinity();

struct RunEntry {
  void* data;
  Index size;
};
using RunBatch = Batch<RunEntry, 192>;

template <class F>
void for_each_batch(const std::vector<const PackedRun*>& list, const F& f) {
  for (auto next = list.begin(); next != list.end();) {
    RunBatch batch;
    for (; next != list.end() && !batch.full(); ++next) batch.add({pointer<void>((*next)->data), (*next)->size});
    f(batch);
  }
}

/// How a p-norm is made from its elements.
struct PNorm {
  double power;

  WEFT_DEVICE double term(double x) const {
    if (power == 2) return x * x;
    return power == 1 || power == unbounded ? std::fabs(x) : std::pow(std::fabs(x), power);
  }
  /// Joins two terms. NaN stays.
  WEFT_DEVICE double operator()(double a, double b) const {
    return power != unbounded ? a + b : a > b || a != a ? a : b;
  }
  WEFT_DEVICE double root(double total) const {
    return power == 2 ? std::sqrt(total) : power == 1 || power == unbounded ? total : std::pow(total, 1 / power);
  }
};

template <class T>
struct MeasureChunks {
  RunBatch batch;
  PNorm norm;
  double* parts;

  WEFT_INLINE void operator()(const Block& block) const {
    double part = 0;
    batch.for_share(block, [&](const RunEntry& entry, Index first, int count) {
      const Few<T> values = load_few<T>(entry.data, first, count);
      WEFT_UNROLL
      for (int k = 0; k < neighbours; ++k) {
        if (k < count) part = norm(part, norm.term(values.at[k]));
      }
    });
    part = block.reduce(part, norm);
    if (block.thread() == 0) parts[block.index()] = part;
  }
};

struct DotChunks {
  const double *a, *b;
  Index size;
  double* parts;

  WEFT_DEVICE void operator()(const Block& block) const {
    double part = 0;
    const Index end = (block.index() + 1) * chunk;
    for (Index k = end - chunk + block.thread(); k < end && k < size; k += Block::size) part += a[k] * b[k];
    part = block.sum(part);
    if (block.thread() == 0) parts[block.index()] = part;
  }
};

/// For one block.
struct JoinParts {
  const double* parts;
  Index count;
  PNorm norm;
  double others;
  bool takes_root;
  double* result;

  WEFT_DEVICE void operator()(const Block& block) const {
    double total = 0;
    for (Index k = block.thread(); k < count; k += Block::size) total = norm(total, parts[k]);
    total = norm(block.reduce(total, norm), others);
    if (block.thread() == 0) *result = takes_root ? norm.root(total) : total;
  }
};

struct Scaling {
  double scale, limit;
  /// If it is not null, the scale is instead what clips this to `max_norm`.
  const double* norm = nullptr;
  double max_norm = 0;
};

template <class T>
struct ScaleChunks {
  RunBatch batch;
  Scaling scaling;

  WEFT_INLINE void operator()(const Block& block) const {
    const bool clips = scaling.norm != nullptr;
    const double scale = clips ? portable::clipping_scale(*scaling.norm, scaling.max_norm) : scaling.scale;
    if (clips && scale >= 1) return;
    const auto factor = static_cast<Compute<T>>(scale), limit = static_cast<Compute<T>>(scaling.limit);
    batch.for_share(block, [&](const RunEntry& entry, Index first, int count) {
      Few<T> values = load_few<T>(entry.data, first, count);
      WEFT_UNROLL
      for (auto& value : values.at) {
        value *= factor;
        value = value > limit ? limit : value < -limit ? -limit : value;
      }
      store_few<T>(entry.data, first, count, values);
    });
  }
};

}  // namespace weft::detail::gpu::lists
