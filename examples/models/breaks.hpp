#pragma once

#include <string>
#include <vector>

// Whether a compiled model's graph broke only where it may.
namespace examples::models {

struct Break {
  std::string reason;
  /// The line of the model, if it is known.
  std::string where = {};
};

/// What a compiled call may break at.
struct AllowedBreaks {
  /// The graph must be cut between DDP's buckets, so that they can travel during backward.
  int buckets = 0;
  bool gathers = false;
};

/// How many there are of each kind, as in "3 bucket, 1 other", or "none".
std::string count_by_kind(const std::vector<Break>& breaks);

/// What is wrong with `breaks`, or nothing.
std::string fault_in_breaks(const std::vector<Break>& breaks, const AllowedBreaks& allowed);

}  // namespace examples::models
