#pragma once

#include <utility>

#include "weft/distributed/collectives.hpp"
#include "weft/nn/batch_norm.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/index.hpp"
#include "weft/ops/math.hpp"

namespace weft::dist {

/// BatchNorm over (N, num_features, ...), whose statistics in training are those of all the ranks' batches together.
/// These may differ in size, or be empty. It has the state of nn::BatchNorm2d, and in eval mode it is no collective.
template <class P = float>
struct SyncBatchNorm {
  using Statistic = detail::Compute<ElementOf<P>>;

  Parameter<detail::Flat<P>> weight, bias;
  Buffer<Statistic> running_mean, running_var;
  Buffer<i64> num_batches_tracked;
  Group group;
  nn::BatchNormLayerOptions options;
  bool training = true;
  WEFT_MODULE(SyncBatchNorm, weight, bias, running_mean, running_var, num_batches_tracked, group, options, training);

  SyncBatchNorm(Index num_features, const Group& ranks, const nn::BatchNormLayerOptions& given = {})
      : SyncBatchNorm(nn::BatchNorm2d<P>(detail::check_at_least(name, "num_features", num_features), given), ranks) {}

  /// Takes over the parameters and statistics of an nn::BatchNorm1d, 2d or 3d.
  template <int rank>
  SyncBatchNorm(detail::ChannelNormLayer<P, rank, false>&& local, const Group& ranks)
      : weight(std::move(local.weight)),
        bias(std::move(local.bias)),
        running_mean(std::move(local.running_mean)),
        running_var(std::move(local.running_var)),
        num_batches_tracked(std::move(local.num_batches_tracked)),
        group(ranks.labelled(name)),
        options(local.options),
        training(local.training) {}

  void reset_parameters() const {
    detail::reset_constant(1, weight, running_var);
    detail::reset_constant(0, bias, running_mean, num_batches_tracked);
  }

  template <Floating T, LayoutPolicy Layout>
  Tensor<T, detail::DenseOf<Layout>> operator()(const Tensor<T, Layout>& x) const {
    if (!training)
      return batch_norm(x, running_mean, running_var, weight, bias, {!running_mean.defined(), 0, options.eps});
    const Shape channels{detail::channel_sizes(name, x.shape()).channels};
    detail::check_norm_arguments(name, weight, bias, channels, options.eps, "Pass one channel for each feature.");
    detail::RunningStatistics{running_mean, running_var}.check(name, x.shape(), true, 0, options.momentum.value_or(0));
    const Values wide = cast<Statistic>(Tensor<T, detail::DenseOf<Layout>>(detail::to_dense(x, detail::kind(x))));
    return to_layout<detail::DenseOf<Layout>>(cast<T>(normalise(wide)));
  }

 private:
  using Values = DynTensor<Statistic>;
  static constexpr const char* name = "SyncBatchNorm";

  /// The sum for each channel.
  static Tensor<Statistic> total(const Values& x) {
    const Shape kept = Shape::filled(x.rank(), 1).with(1, x.size(1));
    return Tensor<Statistic>(dispatch<Values>(detail::Sum{{kept, {x.size(1)}}}, x));
  }

  static Values per_channel(const Values& values, const Values& x) {
    return reshape(values, Shape::filled(x.rank(), 1).with(1, x.size(1)));
  }

  // Sums are taken about a rough mean that all ranks share, so that a large mean costs the variance no digits.
  Values normalise(const Values& x) const {
    const OnDevice beside(x.device());
    const Index channels = x.size(1);
    const Tensor<Statistic> own_count = full<Statistic>({1}, x.size(0) * x.shape().product(2, x.rank()));
    const Tensor<Statistic> rough = all_reduce(cat({total(x.detach()), own_count}), group);
    const double count = rough[channels].item(), share = 1 / (count > 0 ? count : 1);
    if (count == 1) detail::fail(name, {"the ranks have one value for each channel, expected more for a variance."});

    const Values center = rough[{0, channels}] * share, deviation = x - per_channel(center, x);
    const Tensor<Statistic> means = all_reduce(cat({total(deviation), total(deviation * deviation)}), group) * share;
    const Values offset = means[{0, channels}],
                 variance = relu(Values(means[{channels, 2 * channels}]) - offset * offset);
    if (count > 0 && running_mean.defined()) track(center + offset.detach(), variance.detach() * (count / (count - 1)));

    Values scale = rsqrt(variance + (count > 0 ? options.eps : 1));
    if (weight.defined()) scale = scale * Values(cast<Statistic>(weight));
    Values shift = offset * scale * -1;
    if (bias.defined()) shift = shift + Values(cast<Statistic>(bias));
    return deviation * per_channel(scale, x) + per_channel(shift, x);
  }

  void track(const Values& mean, const Values& variance) const {
    const NoGrad unrecorded;
    num_batches_tracked.add_(1);
    const double momentum = options.momentum ? *options.momentum : 1 / static_cast<double>(num_batches_tracked.item());
    running_mean.copy_(running_mean * (1 - momentum) + mean * momentum);
    running_var.copy_(running_var * (1 - momentum) + variance * momentum);
  }
};

}  // namespace weft::dist
