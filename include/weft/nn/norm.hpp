#pragma once

#include <limits>
#include <optional>

#include "weft/core/fields.hpp"
#include "weft/nn/init.hpp"
#include "weft/ops/group_norm.hpp"
#include "weft/ops/layer_norm.hpp"

// The norms that keep no running statistics.
namespace weft::nn {

struct GroupNormOptions {
  double eps = detail::default_norm_eps;
  bool affine = true;
};

/// (N, num_channels, ...), in the layout of the input.
template <class P = float>
struct GroupNorm {
  Parameter<detail::Flat<P>> weight, bias;
  Index num_groups;
  double eps;
  WEFT_MODULE(GroupNorm, weight, bias, num_groups, eps);

  GroupNorm(Index groups, Index num_channels, const GroupNormOptions& options = {})
      : num_groups(detail::check_at_least("GroupNorm", "num_groups", groups, 1)), eps(options.eps) {
    if (detail::check_at_least("GroupNorm", "num_channels", num_channels) % groups != 0) {
      detail::fail("GroupNorm",
                   {"'num_groups' is ", groups, ", expected a divisor of 'num_channels', ", num_channels, "."});
    }
    weight = detail::constant_parameter<detail::Flat<P>>(options.affine, {num_channels}, 1);
    bias = detail::constant_parameter<detail::Flat<P>>(options.affine, {num_channels}, 0);
  }

  void reset_parameters() const {
    detail::reset_constant(1, weight);
    detail::reset_constant(0, bias);
  }

  auto operator()(const TensorLike auto& x) const { return group_norm(x, num_groups, weight, bias, eps); }
};

struct LayerNormOptions {
  double eps = detail::default_norm_eps;
  bool elementwise_affine = true;
  bool bias = true;
};

/// Normalises over the last axes: `nn::LayerNorm<P> norm{64}`, or `norm{{8, 64}}`.
template <class P = float>
struct LayerNorm {
  Parameter<detail::Flat<P>> weight, bias;
  Shape normalized_shape;
  double eps;
  WEFT_MODULE(LayerNorm, weight, bias, normalized_shape, eps);

  LayerNorm(const Shape& shape, const LayerNormOptions& options = {}) : normalized_shape(shape), eps(options.eps) {
    detail::check_sizes("LayerNorm", shape);
    weight = detail::constant_parameter<detail::Flat<P>>(options.elementwise_affine, shape, 1);
    bias = detail::constant_parameter<detail::Flat<P>>(options.elementwise_affine && options.bias, shape, 0);
  }

  void reset_parameters() const {
    detail::reset_constant(1, weight);
    detail::reset_constant(0, bias);
  }

  auto operator()(const TensorLike auto& x) const { return layer_norm(x, normalized_shape, weight, bias, eps); }
};

struct RMSNormOptions {
  /// If not given, the epsilon of the type that the input is computed in.
  std::optional<double> eps = {};
  bool elementwise_affine = true;
};

/// Divides by the root mean square over the last axes.
template <class P = float>
struct RMSNorm {
  Parameter<detail::Flat<P>> weight;
  Shape normalized_shape;
  std::optional<double> eps;
  WEFT_MODULE(RMSNorm, weight, normalized_shape, eps);

  RMSNorm(const Shape& shape, const RMSNormOptions& options = {}) : normalized_shape(shape), eps(options.eps) {
    detail::check_sizes("RMSNorm", shape);
    weight = detail::constant_parameter<detail::Flat<P>>(options.elementwise_affine, shape, 1);
  }

  void reset_parameters() const { detail::reset_constant(1, weight); }

  template <class T, class Layout>
  auto operator()(const Tensor<T, Layout>& x) const {
    return rms_norm(x, normalized_shape, weight, eps.value_or(std::numeric_limits<detail::Compute<T>>::epsilon()));
  }
};

}  // namespace weft::nn
