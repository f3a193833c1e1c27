#pragma once

#include "cudnn.cuh"
#include "kernels/max_pool.cuh"
#include "kernels/resample.cuh"
#include "weft/gpu/windows.hpp"

namespace weft::detail::gpu {

struct DeviceWindows final : Windows {
  /// cuDNN gives no positions, and its search starts from the least finite number rather than from -infinity.
  void max_pool(const PoolShape& shape, const View& x, const View& values, const View& positions) override {
    max_of_windows(shape, x, values, positions);
  }

  bool average_pool(const PoolShape& shape, bool count_padding, bool transposed, const View& x,
                    const View& result) override {
    if (x.shape.numel() == 0 || !is_aligned_for_cudnn(x.data)) return false;
    const PoolMode mode = count_padding ? PoolMode::mean_with_padding : PoolMode::mean_without_padding;
    const auto descriptor = describe_pool(mode, shape, x.shape[0], x.dtype, cudnn::max_elements());
    const auto run = transposed ? cudnn::mean_pool_gradient : cudnn::pool;
    return descriptor && run(x.device, *descriptor, pointer<void>(x), pointer<void>(result));
  }

  void resample(const PoolShape& shape, TapLister taps, bool transposed, const View& x, const View& result) override {
    gather_taps(shape, taps, transposed, x, result);
  }
};

inline const Install<Windows, DeviceWindows> install_windows;

}  // namespace weft::detail::gpu
