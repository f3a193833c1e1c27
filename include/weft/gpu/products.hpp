#pragma once

#include <cstdint>

#include "weft/core/conv_shape.hpp"
#include "weft/core/generator.hpp"
#include "weft/core/product_shape.hpp"
#include "weft/gpu/math_settings.hpp"
#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

/// Which of a convolution's three tensors is found from the other two: the output, the input or the weight.
enum class ConvPass : std::uint8_t { forward, input_gradient, weight_gradient };

/// The weights are dropped that the CPU drops, given the same `start`.
struct AttentionDropout {
  double probability;
  Generator start;
};

struct AttentionProblem {
  /// (heads..., positions, features), with the same heads.
  View q, k, v;
  /// Optional: numbers to add or bools, broadcast to `scores`, which is (heads..., queries, keys).
  View mask;
  Shape scores;
  double scale;
  bool causal;
  AttentionDropout dropout;
  DType factors;
};

/// Each is optional, contiguous and of the type that sums are made in. That of the mask has the shape of the scores.
struct AttentionGradients {
  View q, k, v, mask;
};

/// Operands may have any strides, and are converted to `factors` to be multiplied. Any tensor may be empty.
struct Products {
  /// result = a * b + bias, at the strides of `shape`. The bias is optional, and has one value or one for each column.
  virtual void multiply(const ProductShape& shape, DType factors, const View& a, const View& b, const View& bias,
                        const View& result) = 0;

  /// The optional bias has a value for each channel of the tensor that the pass writes.
  virtual void convolve(ConvPass pass, const ConvSizes& sizes, DType factors, const View& input, const View& weight,
                        const View& output, const View& bias) = 0;

  /// `statistics` (heads..., 2, queries) gets each query's top score and the reciprocal of its total, or 0 for no
  /// total.
  virtual void attend(const AttentionProblem& problem, const View& output, const View& statistics) = 0;
  virtual void attend_backward(const AttentionProblem& problem, const View& grad, const View& statistics,
                               const AttentionGradients& gradients) = 0;

  /// Fills contiguous (queries, keys) with key <= query.
  virtual void causal_mask(const View& mask) = 0;
  /// Fills contiguous (heads..., queries, keys) with what dropout multiplies each weight by.
  virtual void dropout_factors(const AttentionDropout& dropout, const View& factors) = 0;

 protected:
  ~Products() = default;
};

}  // namespace weft::detail::gpu
