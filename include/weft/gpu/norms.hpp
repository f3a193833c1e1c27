#pragma once

#include <string_view>

#include "weft/core/layout.hpp"
#include "weft/core/norm_sizes.hpp"
#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

/// A norm with a weight and a bias for each channel.
struct ChannelNorm {
  NormSizes sizes;
  /// The groups of channels in each sample, or 0 to normalise each channel over the whole batch.
  Index groups;
  /// The op takes these from its operands' types.
  bool input_is_channels_last, grad_is_channels_last;
  /// Whether the moments are given, rather than those of the input.
  bool fixed = false;
};

/// `weight` and `bias` may be absent. They are float if the input has 16 bits, and `moments` are pairs of doubles.
struct NormForward {
  View input, weight, bias;
  double eps;
  View output, moments;
};

/// `weight` may be absent, and so may each gradient that is not wanted.
struct NormBackward {
  View grad, input, weight;
  double eps;
  View moments, grad_input, grad_weight, grad_bias;
};

/// Norms, softmax and losses. Every view is dense, but for the running statistics.
struct Norms {
  virtual void channel_norm(const ChannelNorm& norm, const NormForward& job) = 0;
  virtual void channel_norm_backward(const ChannelNorm& norm, const NormBackward& job) = 0;
  virtual void row_norm(const RowNorm& norm, const NormForward& job) = 0;
  virtual void row_norm_backward(const RowNorm& norm, const NormBackward& job) = 0;

  /// Copies running statistics, of any floating types, into `moments`.
  virtual void running_moments(const View& mean, const View& variance, const View& moments) = 0;
  /// Moves them a share `momentum` of the way to the average of some rows of `measured` moments, whose variances are
  /// multiplied by `correction`.
  virtual void update_running(const View& mean, const View& variance, const View& measured, double correction,
                              double momentum) = 0;
  /// The negated mean and the inverse deviation of each of the `moments`.
  virtual void shift_and_scale(const View& moments, double eps, const View& shift, const View& scale) = 0;

  virtual void softmax(bool logarithmic, const AroundAxis& sizes, const View& x, const View& y) = 0;
  virtual void softmax_backward(bool logarithmic, const AroundAxis& sizes, const View& grad, const View& y,
                                const View& result) = 0;

  /// Copies `target` to `ids` with 0 in place of `ignored`, and sets `counts` for the others. One that is not among the
  /// `classes` is a fault.
  virtual void class_targets(std::string_view op, const View& target, Index classes, Index ignored, const View& ids,
                             const View& counts) = 0;
  /// The log-softmax of each row of `classes` logits at its id, and two `statistics` a row for the backward.
  virtual void class_log_probability(Index classes, const View& logits, const View& ids, const View& result,
                                     const View& statistics) = 0;
  virtual void class_log_probability_backward(Index classes, const View& logits, const View& ids,
                                              const View& statistics, const View& grad, const View& result) = 0;
  /// An element that is not from 0 to 1 is a fault.
  virtual void check_probabilities(std::string_view op, std::string_view argument, const View& x) = 0;

 protected:
  ~Norms() = default;
};

}  // namespace weft::detail::gpu
