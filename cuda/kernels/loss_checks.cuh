#pragma once

#include "platform.cuh"

// The checks that losses make on values.
namespace weft::detail::gpu {

/// A target that is out of range becomes one that is ignored, so that no later kernel reads out of bounds.
struct SortOutTargets {
  const i64* target;
  Index classes, ignored;
  i64* ids;
  bool* counts;
  Faults faults;

  WEFT_DEVICE void operator()(Index at) const {
    const i64 id = target[at];
    const bool in_range = id >= 0 && id < classes;
    if (id != ignored && !in_range) faults.report(id, classes);
    counts[at] = id != ignored && in_range;
    ids[at] = counts[at] ? id : 0;
  }
};

template <class T>
struct CheckProbability {
  const T* values;
  Faults faults;

  WEFT_DEVICE void operator()(Index at) const {
    const Compute<T> value = values[at];
    if (!(value >= 0 && value <= 1)) faults.report(at);
  }
};

}  // namespace weft::detail::gpu
