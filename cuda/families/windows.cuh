#pragma once

#include "cudnn.cuh"
#include "kernels/max_pool.cuh"
#include "kernels/resample.cuh"
#include "weft/gpu/windows.hpp"

namespace weft::detail::gpu {

struct DeviceWindows final : Windows {
  void max_pool(const PoolShape& shape, const View& x, const View& values, const View& positions) override {
    if (!positions.defined && pool_on_cudnn(PoolMode::maximum, shape, false, x, values)) return;
    max_of_windows(shape, x, values, positions);
  }

  bool average_pool(const PoolShape& shape, bool count_padding, bool transposed, const View& x,
                    const View& result) override {
    const PoolMode mode = count_padding ? PoolMode::mean_with_padding : PoolMode::mean_without_padding;
    return pool_on_cudnn(mode, shape, transposed, x, result);
  }

  void resample(const PoolShape& shape, TapLister taps, bool transposed, const View& x, const View& result) override {
    gather_taps(shape, taps, transposed, x, result);
  }

 private:
  static bool pool_on_cudnn(PoolMode mode, const PoolShape& shape, bool transposed, const View& x, const View& result) {
    if (x.shape.numel() == 0 || !is_aligned_for_cudnn(x.data)) return false;
    const auto descriptor = describe_pool(mode, shape, x.shape[0], x.dtype, cudnn::max_elements());
    const auto run = transposed ? cudnn::mean_pool_gradient : cudnn::pool;
    return descriptor && run(x.device, *descriptor, pointer<void>(x), pointer<void>(result));
  }
};

inline const Install<Windows, DeviceWindows> install_windows;

}  // namespace weft::detail::gpu
