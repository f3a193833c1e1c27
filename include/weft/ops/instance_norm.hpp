#pragma once

#include <string_view>
#include <tuple>

#include "weft/ops/batch_norm.hpp"
#include "weft/ops/group_norm.hpp"
#include "weft/ops/running_statistics.hpp"

namespace weft {

struct InstanceNormOptions {
  /// Whether to normalise by each sample's own statistics, and move the running ones, if any, towards their average.
  bool use_input_stats = true;
  /// The batch's share in that update.
  double momentum = 0.1;
  double eps = detail::default_norm_eps;
};

/// Normalises each channel of each sample of `x`, which is (N, C, L, ...) and keeps its layout, and then scales and
/// shifts it. The other tensors are (C), or `{}` for none.
template <Element T, LayoutPolicy Layout, TensorLike Mean = detail::Absent<T>, TensorLike Variance = detail::Absent<T>,
          TensorLike Weight = detail::Absent<T>, TensorLike Bias = detail::Absent<T>>
detail::ResultOf<T, detail::DenseOf<Layout>, Weight, Bias, Mean, Variance> instance_norm(
    const Tensor<T, Layout>& x, const Mean& running_mean = {}, const Variance& running_var = {},
    const Weight& weight = {}, const Bias& bias = {}, const InstanceNormOptions& options = {}) {
  constexpr std::string_view op = "instance_norm";
  const detail::NormSizes sizes = detail::channel_sizes(op, x.shape());
  const detail::RunningStatistics running{running_mean, running_var};
  running.check(op, x.shape(), options.use_input_stats, sizes.positions, options.momentum);
  const detail::GroupNorm group_per_channel{detail::larger(sizes.channels, 1), options.eps};
  if (!options.use_input_stats) {
    group_per_channel.check(op, x, weight, bias);
    const auto fixed = detail::running_moments(running_mean, running_var);
    return std::get<0>(detail::call_batch_norm({options.eps}, x, weight, bias, fixed));
  }
  const auto result = detail::call_group_norm(op, group_per_channel, x, weight, bias);
  if (sizes.channels > 0) {
    detail::update_running(op, running_mean, running_var, std::get<1>(result), sizes.positions, options.momentum);
  }
  // Both branches give a wrapper, even if the statistics are the only ones.
  using Result = detail::ResultOf<T, detail::DenseOf<Layout>, Weight, Bias, Mean, Variance>;
  return to_layout<typename Result::layout_type>(std::get<0>(result));
}

}  // namespace weft
