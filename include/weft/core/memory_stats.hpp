#pragma once

#include <cstddef>

namespace weft {

/// Bytes of tensor data and kernel workspace on one device, over all threads.
struct MemoryStats {
  std::size_t live_bytes;
  /// The most that was live since the start, or since reset_peak_memory().
  std::size_t peak_bytes;
  /// Freed, and kept for reuse.
  std::size_t cached_bytes;
  /// How many blocks were asked of the system rather than found in the cache.
  std::size_t system_allocations;
};

}  // namespace weft
