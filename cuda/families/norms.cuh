#pragma once

#include <string_view>

#include "kernels/channel_norm.cuh"
#include "kernels/loss_checks.cuh"
#include "kernels/row_norm.cuh"
#include "kernels/running_statistics.cuh"
#include "kernels/softmax.cuh"
#include "weft/gpu/norms.hpp"

namespace weft::detail::gpu::linewise {

struct DeviceNorms final : Norms {
  void channel_norm(const ChannelNorm& norm, const NormForward& job) override {
    visit_floating(job.input.dtype, [&]<class T>(T) { normalise_channels<T>(norm, job); });
  }
  void channel_norm_backward(const ChannelNorm& norm, const NormBackward& job) override {
    visit_floating(job.input.dtype, [&]<class T>(T) { differentiate_channels<T>(norm, job); });
  }
  void row_norm(const RowNorm& norm, const NormForward& job) override {
    visit_floating(job.input.dtype, [&]<class T>(T) { normalise_rows<T>(norm, job); });
  }
  void row_norm_backward(const RowNorm& norm, const NormBackward& job) override {
    visit_floating(job.input.dtype, [&]<class T>(T) { differentiate_rows<T>(norm, job); });
  }

  void running_moments(const View& mean, const View& variance, const View& moments) override {
    for_each_index(mean.device, mean.shape[0],
                   ReadRunning{RunningValues::of(mean), RunningValues::of(variance), pointer<Moments>(moments)});
  }

  void update_running(const View& mean, const View& variance, const View& measured, double correction,
                      double momentum) override {
    const Index channels = mean.shape[0], rows = measured.shape.numel() / 2 / channels;
    for_each_index(mean.device, channels,
                   UpdateRunning{RunningValues::of(mean), RunningValues::of(variance), pointer<Moments>(measured), rows,
                                 channels, correction, momentum});
  }

  void shift_and_scale(const View& moments, double eps, const View& shift, const View& scale) override {
    for_each_index(
        moments.device, shift.shape.numel(),
        ShiftAndScale{pointer<Moments>(moments), eps, shift.dtype, pointer<void>(shift), pointer<void>(scale)});
  }

  void softmax(bool logarithmic, const AroundAxis& sizes, const View& x, const View& y) override {
    visit_floating(x.dtype, [&]<class T>(T) {
      launch_lines(x.device, Lines(sizes.outer, sizes.length, sizes.inner),
                   SoftmaxLines<T>{logarithmic, pointer<T>(x), pointer<T>(y)});
    });
  }

  void softmax_backward(bool logarithmic, const AroundAxis& sizes, const View& grad, const View& y,
                        const View& result) override {
    visit_floating(y.dtype, [&]<class T>(T) {
      launch_lines(y.device, Lines(sizes.outer, sizes.length, sizes.inner),
                   SoftmaxGradient<T>{logarithmic, pointer<T>(grad), pointer<T>(y), pointer<T>(result)});
    });
  }

  void class_targets(std::string_view op, const View& target, Index classes, Index ignored, const View& ids,
                     const View& counts) override {
    const Faults faults(target.device, op,
                        "'target' holds {value}, expected values from 0 up to but not including {limit}.");
    for_each_index(
        target.device, target.shape.numel(),
        SortOutTargets{pointer<i64>(target), classes, ignored, pointer<i64>(ids), pointer<bool>(counts), faults});
  }

  void class_log_probability(Index classes, const View& logits, const View& ids, const View& result,
                             const View& statistics) override {
    visit_floating(logits.dtype, [&]<class T>(T) {
      using C = Compute<T>;
      launch_lines(logits.device, Lines(ids.shape.numel(), classes, 1),
                   PickLogProbability<T>{pointer<T>(logits), pointer<i64>(ids), pointer<C>(result),
                                         pointer<Exponentials<C>>(statistics)});
    });
  }

  void class_log_probability_backward(Index classes, const View& logits, const View& ids, const View& statistics,
                                      const View& grad, const View& result) override {
    visit_floating(logits.dtype, [&]<class T>(T) {
      using C = Compute<T>;
      launch_lines(logits.device, Lines(ids.shape.numel(), classes, 1),
                   PickedGradient<T>{pointer<T>(logits), pointer<i64>(ids), pointer<Exponentials<C>>(statistics),
                                     pointer<C>(grad), pointer<T>(result)});
    });
  }

  void check_probabilities(std::string_view op, std::string_view argument, const View& x) override {
    const Faults faults(x.device, op,
                        concat({"'", argument, "' holds a value out of range, expected probabilities from 0 to 1."}));
    visit_floating(x.dtype, [&]<class T>(T) {
      for_each_index(x.device, x.shape.numel(), CheckProbability<T>{pointer<T>(x), faults});
    });
  }
};

inline const Install<Norms, DeviceNorms> install_norms;

}  // namespace weft::detail::gpu::linewise
