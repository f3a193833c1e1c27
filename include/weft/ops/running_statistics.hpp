#pragma once

#include <string_view>

#include "weft/ops/norm_operands.hpp"

namespace weft::detail {

/// A running mean or variance of any floating type and layout, which is undefined for none.
struct RunningStatistic : AnyTensor {
  template <class T, class L>
  RunningStatistic(const Tensor<T, L>& given) : AnyTensor(given) {
    require_floating<T>();
  }

  [[gnu::noinline]] double get(Index channel) const {
    return visit_floating(dtype(), [&]<class T>(T) { return double{static_cast<Compute<T>>(element<T>(channel))}; });
  }
  /// Moves one element a share `momentum` of the way to `value`.
  [[gnu::noinline]] void blend(Index channel, double value, double momentum) const {
    const double blended = (1 - momentum) * get(channel) + momentum * value;
    visit_floating(dtype(), [&]<class T>(T) { element<T>(channel) = static_cast<T>(blended); });
  }

 private:
  template <class T>
  T& element(Index channel) const {
    return reinterpret_cast<T*>(body(*this).data())[channel * strides()[0]];
  }
};

/// Both or neither. They are constants to autograd.
struct RunningStatistics {
  RunningStatistic mean, variance;

  /// `measuring` says that the input's own statistics are used, over sets of `count` elements.
  [[gnu::noinline]] void check(std::string_view op, const Shape& shape, bool measuring, Index count,
                               double momentum) const {
    if (mean.defined() != variance.defined())
      fail(op, {"got only one of 'running_mean' and 'running_var', expected both or neither."});
    if (measuring && count == 1) {
      fail(op, {"'x' has shape ", shape, ", expected more than one value for each channel to take its variance from."});
    }
    if (!measuring && !mean.defined()) {
      fail(op, {"'running_mean' and 'running_var' are undefined, expected them when the input's own statistics are not "
                "used."});
    }
    if (!mean.defined()) return;
    check_one(op, "running_mean", mean, shape[1]);
    check_one(op, "running_var", variance, shape[1]);
    if (!mean.device().is_meta()) check_one_device(op, {&mean, &variance});
    if (measuring && !__builtin_isfinite(momentum))
      fail(op, {"'momentum' is ", momentum, ", expected a finite number."});
  }

  /// (C, 2). It is a copy, so the statistics can be updated before backward runs.
  [[gnu::noinline]] DynTensor<double> moments() const {
    const Device device = mean.device();
    DynTensor<double> result(allocate(DType::f64, {mean.size(0), 2}, LayoutKind::contiguous, device));
    if (device.is_cuda())
      gpu::table<gpu::Norms>().running_moments(gpu_view(mean), gpu_view(variance), gpu_view(result));
    for (Index channel = 0; device.is_cpu() && channel < mean.size(0); ++channel)
      moments_data(result)[channel] = {mean.get(channel), variance.get(channel)};
    return result;
  }

  /// Blends in the average of some rows of C `measured` moments, each of `count` elements. The variance is unbiased.
  [[gnu::noinline]] void update(std::string_view op, const TensorBase& measured, Index count, double momentum) const {
    if (!mean.defined() || count == 0 || measured.numel() == 0) return;
    if (mean.device().is_meta() || measured.device().is_meta()) return;
    check_one_device(op, {&mean, &measured});
    begin_write(op, body(mean));
    begin_write(op, body(variance));
    const Index channels = mean.size(0), rows = measured.numel() / 2 / channels;
    const double share = 1 / static_cast<double>(rows),
                 correction = static_cast<double>(count) / static_cast<double>(count - 1);
    if (mean.device().is_cuda())
      return gpu::table<gpu::Norms>().update_running(gpu_view(mean), gpu_view(variance), gpu_view(measured), correction,
                                                     momentum);
    const Moments* const moments = moments_data(measured);
    for (Index channel = 0; channel < channels; ++channel) {
      Moments total{};
      for (Index row = 0; row < rows; ++row) {
        total.mean += moments[row * channels + channel].mean;
        total.variance += moments[row * channels + channel].variance;
      }
      mean.blend(channel, total.mean * share, momentum);
      variance.blend(channel, total.variance * share * correction, momentum);
    }
  }

 private:
  static void check_one(std::string_view op, std::string_view argument, const TensorBase& statistic, Index channels) {
    check_shape(op, argument, statistic.shape(), {channels}, "Pass one value per channel of 'x'.");
    if (is_differentiated(statistic))
      fail(op, {"'", argument, "' is being differentiated, expected a constant.\ndetach() it."});
  }
};

// Wrappers have no elements to read and write, so for them those two steps are ops, which their rule is given. A
// compiled graph records the same ops.

struct RunningMoments {
  static constexpr std::string_view name = "running_moments";
  static constexpr bool differentiable = false;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  template <class T, class U>
  DynTensor<double> forward(const DynTensor<T>& mean, const DynTensor<U>& variance) const {
    return RunningStatistics{mean, variance}.moments();
  }
};

struct UpdatedStatistics {
  static constexpr std::string_view name = "update_running_statistics";
  static constexpr bool differentiable = false;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Index count;
  double momentum;

  template <class T, class U>
  auto forward(const DynTensor<T>& mean, const DynTensor<U>& variance, const DynTensor<double>& measured) const {
    std::tuple updated(clone(mean), clone(variance));
    RunningStatistics{std::get<0>(updated), std::get<1>(updated)}.update(name, packed(measured), count, momentum);
    return updated;
  }
};

template <class T, class M, class U, class V>
DynOf<double, M, V> running_moments(const Tensor<T, M>& mean, const Tensor<U, V>& variance) {
  return dispatch<DynTensor<double>>(RunningMoments{}, mean, variance);
}

template <class T, class M, class U, class V, class L>
void update_running(std::string_view op, const Tensor<T, M>& mean, const Tensor<U, V>& variance,
                    const Tensor<double, L>& measured, Index count, double momentum) {
  if constexpr (!WrapperLayout<M> && !WrapperLayout<V> && !WrapperLayout<L>) {
    if (!modes.recording) return RunningStatistics{mean, variance}.update(op, measured, count, momentum);
  }
  if (!mean.defined() || count == 0 || measured.numel() == 0) return;
  const auto updated =
      dispatch<std::tuple<DynTensor<T>, DynTensor<U>>>(UpdatedStatistics{count, momentum}, mean, variance, measured);
  overwrite(op, body(mean), body(std::get<0>(updated)));
  overwrite(op, body(variance), body(std::get<1>(updated)));
}

}  // namespace weft::detail
