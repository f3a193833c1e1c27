#pragma once

#include "weft/core/fields.hpp"
#include "weft/nn/init.hpp"
#include "weft/ops/linear.hpp"

namespace weft::nn {

struct LinearOptions {
  bool bias = true;
};

/// (..., in_features) -> (..., out_features).
template <class P = float>
struct Linear {
  Parameter<detail::Flat<P>> weight, bias;
  WEFT_MODULE(Linear, weight, bias);

  Linear(Index in_features, Index out_features, const LinearOptions& options = {}) {
    detail::check_at_least("Linear", "in_features", in_features);
    detail::check_at_least("Linear", "out_features", out_features);
    weight = detail::uniform_parameter<detail::Flat<P>>({out_features, in_features}, in_features);
    if (options.bias) bias = detail::uniform_parameter<detail::Flat<P>>({out_features}, in_features);
  }

  void reset_parameters() const { detail::reset_uniform(weight.size(1), weight, bias); }

  auto operator()(const TensorLike auto& x) const { return linear(x, weight, bias); }
};

}  // namespace weft::nn
