#pragma once

#include "moments.cuh"
#include "platform.cuh"
#include "untyped.cuh"

namespace weft::detail::gpu::linewise {

/// A running mean or variance, of any floating type and stride.
struct RunningValues {
  void* data;
  DType dtype;
  Index stride;

  static RunningValues of(const View& view) { return {pointer<void>(view), view.dtype, view.strides[0]}; }

  WEFT_DEVICE double get(Index channel) const { return load_floating(data, dtype, channel * stride); }
  WEFT_DEVICE void blend(Index channel, double value, double momentum) const {
    store_as(data, dtype, channel * stride, (1 - momentum) * get(channel) + momentum * value);
  }
};

struct ReadRunning {
  RunningValues mean, variance;
  Moments* moments;

  WEFT_DEVICE void operator()(Index channel) const { moments[channel] = {mean.get(channel), variance.get(channel)}; }
};

/// `measured` is (rows, channels).
struct UpdateRunning {
  RunningValues mean, variance;
  const Moments* measured;
  Index rows, channels;
  double correction, momentum;

  WEFT_DEVICE void operator()(Index channel) const {
    Moments total{};
    for (Index row = 0; row < rows; ++row) {
      total.mean += measured[row * channels + channel].mean;
      total.variance += measured[row * channels + channel].variance;
    }
    const double share = 1 / static_cast<double>(rows);
    mean.blend(channel, total.mean * share, momentum);
    variance.blend(channel, total.variance * share * correction, momentum);
  }
};

struct ShiftAndScale {
  const Moments* moments;
  double eps;
  DType dtype;
  void *shift, *scale;

  WEFT_DEVICE void operator()(Index at) const {
    store_as(shift, dtype, at, -moments[at].mean);
    store_as(scale, dtype, at, inverse_deviation(moments[at], eps));
  }
};

}  // namespace weft::detail::gpu::linewise
