#pragma once

#include <vector>

#include "models/breaks.hpp"
#include "models/subject.hpp"

namespace examples::models {

/// What a run computed in its second step, and what its steps cost.
struct Trial {
  /// For each rank.
  std::vector<Values> outputs, gradients;
  // The rest is rank 0's. The others' buffers differ by design, and their weights show in their outputs.
  Values first_state, state;
  std::vector<Break> breaks;
  int buckets = 0;
  /// Not measured for the reference. The memory is the ranks' mean.
  double step_milliseconds = 0, peak_megabytes = 0;
};

Trial run_trial(const Subject& subject, const Setup& setup);

}  // namespace examples::models
