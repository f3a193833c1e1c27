#pragma once

#include <optional>
#include <type_traits>

#include "weft/core/fields.hpp"
#include "weft/nn/init.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/instance_norm.hpp"
#include "weft/ops/reshape.hpp"

namespace weft {
namespace nn {

struct BatchNormLayerOptions {
  double eps = detail::default_norm_eps;
  /// A batch's share in the running statistics. With std::nullopt, all batches have an equal share.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  /// Without running statistics, eval mode too uses those of the batch.
  bool track_running_stats = true;
};

struct InstanceNormLayerOptions {
  double eps = detail::default_norm_eps;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
};

}  // namespace nn

namespace detail {

/// BatchNorm or InstanceNorm over (N, num_features, `rank` more axes), in the layout of the input. In training a call
/// updates the running statistics, so only in eval mode may several threads call it at once.
template <class P, int rank, bool per_instance>
struct ChannelNormLayer {
  using Options = std::conditional_t<per_instance, nn::InstanceNormLayerOptions, nn::BatchNormLayerOptions>;

  Parameter<Flat<P>> weight, bias;
  /// In float for 16-bit parameters, which would round small updates away.
  Buffer<Compute<ElementOf<P>>> running_mean, running_var;
  Buffer<i64> num_batches_tracked;
  Options options;
  bool training = true;
  WEFT_MODULE(ChannelNormLayer, weight, bias, running_mean, running_var, num_batches_tracked, options, training);

  ChannelNormLayer(Index num_features, const Options& given = {}) : options(given) {
    check_at_least(name, "num_features", num_features);
    weight = constant_parameter<Flat<P>>(options.affine, {num_features}, 1);
    bias = constant_parameter<Flat<P>>(options.affine, {num_features}, 0);
    if (!options.track_running_stats) return;
    using Statistic = Compute<ElementOf<P>>;
    running_mean = Buffer<Statistic>(zeros<Statistic>({num_features}));
    running_var = Buffer<Statistic>(ones<Statistic>({num_features}));
    num_batches_tracked = Buffer<i64>(zeros<i64>({}));
  }

  void reset_parameters() const {
    reset_constant(1, weight, running_var);
    reset_constant(0, bias, running_mean, num_batches_tracked);
  }

  auto operator()(const TensorLike auto& x) const {
    if (x.rank() != rank + 2 && (x.rank() != rank + 1 || (!per_instance && rank != 1))) {
      fail(name, {"'x' has shape ", x.shape(), ", expected ", rank + 2, " axes: batch, channels and positions",
                  per_instance ? ", or those without the batch." : "."});
    }
    const bool measuring = training || !running_mean.defined();
    if constexpr (per_instance) {
      const auto normalise = [&](const auto& batch) {
        return instance_norm(batch, running_mean, running_var, weight, bias,
                             {measuring, options.momentum, options.eps});
      };
      if (x.rank() == rank + 2) return normalise(x);
      const auto y = normalise(reshape(x, x.shape().inserted(0, 1)));
      return decltype(normalise(x))(to_dense(reshape(y, x.shape()), kind(x)));
    } else {
      // Only the plain average needs the count, and reading it waits for a GPU.
      const bool averages = !options.momentum && training && num_batches_tracked.defined();
      const double momentum =
          options.momentum.value_or(averages ? 1 / static_cast<double>(num_batches_tracked.item() + 1) : 1);
      auto y = batch_norm(x, running_mean, running_var, weight, bias, {measuring, momentum, options.eps});
      if (training && num_batches_tracked.defined() && x.numel() != 0) num_batches_tracked.add_(1);
      return y;
    }
  }

 private:
  static constexpr const char* names[2][3] = {{"BatchNorm1d", "BatchNorm2d", "BatchNorm3d"},
                                              {"InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"}};
  static constexpr const char* name = names[per_instance][rank - 1];
};

}  // namespace detail

namespace nn {

/// `nn::BatchNorm2d<P> norm{num_features};`. BatchNorm1d takes (N, C) too, and an InstanceNorm one sample without the
/// batch axis.
template <class P = float>
using BatchNorm1d = detail::ChannelNormLayer<P, 1, false>;
template <class P = float>
using BatchNorm2d = detail::ChannelNormLayer<P, 2, false>;
template <class P = float>
using BatchNorm3d = detail::ChannelNormLayer<P, 3, false>;
template <class P = float>
using InstanceNorm1d = detail::ChannelNormLayer<P, 1, true>;
template <class P = float>
using InstanceNorm2d = detail::ChannelNormLayer<P, 2, true>;
template <class P = float>
using InstanceNorm3d = detail::ChannelNormLayer<P, 3, true>;

}  // namespace nn
}  // namespace weft
