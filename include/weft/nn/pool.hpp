#pragma once

#include "weft/ops/pool.hpp"

namespace weft {
namespace detail {

template <int rank>
struct MaxPoolLayer {
  PerAxis<rank> kernel_size;
  MaxPoolOptions<rank> options = {};

  auto operator()(const TensorLike auto& x) const {
    if constexpr (rank == 1) return max_pool1d(x, kernel_size, options);
    if constexpr (rank == 2) return max_pool2d(x, kernel_size, options);
    if constexpr (rank == 3) return max_pool3d(x, kernel_size, options);
  }
};

template <int rank>
struct AvgPoolLayer {
  PerAxis<rank> kernel_size;
  AvgPoolOptions<rank> options = {};

  auto operator()(const TensorLike auto& x) const {
    if constexpr (rank == 1) return avg_pool1d(x, kernel_size, options);
    if constexpr (rank == 2) return avg_pool2d(x, kernel_size, options);
    if constexpr (rank == 3) return avg_pool3d(x, kernel_size, options);
  }
};

template <int rank>
struct AdaptiveMaxPoolLayer {
  PerAxis<rank> output_size;

  auto operator()(const TensorLike auto& x) const {
    if constexpr (rank == 1) return adaptive_max_pool1d(x, output_size);
    if constexpr (rank == 2) return adaptive_max_pool2d(x, output_size);
    if constexpr (rank == 3) return adaptive_max_pool3d(x, output_size);
  }
};

template <int rank>
struct AdaptiveAvgPoolLayer {
  PerAxis<rank> output_size;

  auto operator()(const TensorLike auto& x) const {
    if constexpr (rank == 1) return adaptive_avg_pool1d(x, output_size);
    if constexpr (rank == 2) return adaptive_avg_pool2d(x, output_size);
    if constexpr (rank == 3) return adaptive_avg_pool3d(x, output_size);
  }
};

}  // namespace detail

namespace nn {

/// `nn::MaxPool2d pool{3, {.stride = 2, .padding = 1}};`, with the options of the op.
using MaxPool1d = detail::MaxPoolLayer<1>;
using MaxPool2d = detail::MaxPoolLayer<2>;
using MaxPool3d = detail::MaxPoolLayer<3>;
using AvgPool1d = detail::AvgPoolLayer<1>;
using AvgPool2d = detail::AvgPoolLayer<2>;
using AvgPool3d = detail::AvgPoolLayer<3>;

/// `nn::AdaptiveAvgPool2d pool{1};`, or `pool{{4, 6}}`.
using AdaptiveMaxPool1d = detail::AdaptiveMaxPoolLayer<1>;
using AdaptiveMaxPool2d = detail::AdaptiveMaxPoolLayer<2>;
using AdaptiveMaxPool3d = detail::AdaptiveMaxPoolLayer<3>;
using AdaptiveAvgPool1d = detail::AdaptiveAvgPoolLayer<1>;
using AdaptiveAvgPool2d = detail::AdaptiveAvgPoolLayer<2>;
using AdaptiveAvgPool3d = detail::AdaptiveAvgPoolLayer<3>;

}  // namespace nn
}  // namespace weft
