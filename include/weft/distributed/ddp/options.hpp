#pragma once

#include <optional>

#include "weft/core/shape.hpp"

namespace weft::dist {

struct DDPOptions {
  /// A bucket closes after the gradient that brings it to this size. Unless set it is 25 MiB, and 1 MiB for the first.
  std::optional<Index> bucket_cap_bytes{};
  /// Overwrites the buffers with rank 0's before a forward. At construction that is done in any case.
  bool broadcast_buffers = true;
  /// Lets a backward pass leave parameters out, on some ranks or on all. Otherwise that is an error on every rank.
  bool find_unused_parameters = false;
  /// Has each backward compare a sample of the weights between the ranks, and throw if they have drifted apart.
  bool check_replicas = true;
};

struct JoinOptions {
  /// Otherwise gradients are averaged over the ranks that still have batches.
  bool divide_by_initial_world_size = true;
  /// Every rank throws as soon as one has run out. For loops with collectives of their own, as SyncBatchNorm has.
  bool throw_on_early_termination = false;
};

}  // namespace weft::dist
