#pragma once

#include "weft/core/fields.hpp"
#include "weft/ops/dropout.hpp"

namespace weft::nn {

/// In training, zeroes each element with probability `p` and scales up the rest.
struct Dropout {
  double p = 0.5;
  bool training = true;
  WEFT_FIELDS(Dropout, p, training);

  auto operator()(const TensorLike auto& x) const { return dropout(x, p, training); }
};

/// The same for whole channels of (N, C, spatial...): PyTorch's Dropout1d, Dropout2d and Dropout3d.
struct FeatureDropout {
  double p = 0.5;
  bool training = true;
  WEFT_FIELDS(FeatureDropout, p, training);

  auto operator()(const TensorLike auto& x) const { return feature_dropout(x, p, training); }
};

}  // namespace weft::nn
