#pragma once

#include "weft/core/function_ref.hpp"
#include "weft/core/window_axis.hpp"
#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

/// Lists the map along axis `slot` of a PoolShape, by calling `sink(output, input, weight)` for each entry.
using TapLister = FunctionRef<void(int slot, FunctionRef<void(Index, Index, double)> sink)>;

/// Tensors are dense, as the PoolShape says, and results are not empty. A `transposed` map reads the shape's outputs
/// and writes its inputs, which is its gradient.
struct Windows {
  /// `positions` is optional.
  virtual void max_pool(const PoolShape& shape, const View& x, const View& values, const View& positions) = 0;

  /// Does nothing and gives false if the windows are not ones that cuDNN takes.
  virtual bool average_pool(const PoolShape& shape, bool count_padding, bool transposed, const View& x,
                            const View& result) = 0;

  /// Applies a sparse map along each axis. Only the sizes of the shape count, not its windows.
  virtual void resample(const PoolShape& shape, TapLister taps, bool transposed, const View& x, const View& result) = 0;

 protected:
  ~Windows() = default;
};

}  // namespace weft::detail::gpu
