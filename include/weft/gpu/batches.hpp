#pragma once

#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

struct Batches {
  /// batch[k] = rows[picks[k]], for dense views in one layout. `picks` is on the host, and in range.
  virtual void pick_rows(const View& batch, const View& rows, const Index* picks) = 0;

 protected:
  ~Batches() = default;
};

}  // namespace weft::detail::gpu
