#pragma once

#include "weft/core/fields.hpp"
#include "weft/nn/init.hpp"
#include "weft/ops/activations.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/softmax.hpp"

// Each calls the op of the same name. They are for a Sequential; elsewhere the op itself reads better.
namespace weft::nn {

struct ReLU {
  auto operator()(const TensorLike auto& x) const { return relu(x); }
};

struct ReLU6 {
  auto operator()(const TensorLike auto& x) const { return relu6(x); }
};

struct SiLU {
  auto operator()(const TensorLike auto& x) const { return silu(x); }
};

struct Mish {
  auto operator()(const TensorLike auto& x) const { return mish(x); }
};

struct SELU {
  auto operator()(const TensorLike auto& x) const { return selu(x); }
};

struct Sigmoid {
  auto operator()(const TensorLike auto& x) const { return sigmoid(x); }
};

struct LogSigmoid {
  auto operator()(const TensorLike auto& x) const { return logsigmoid(x); }
};

struct Tanh {
  auto operator()(const TensorLike auto& x) const { return tanh(x); }
};

struct Hardsigmoid {
  auto operator()(const TensorLike auto& x) const { return hardsigmoid(x); }
};

struct Hardswish {
  auto operator()(const TensorLike auto& x) const { return hardswish(x); }
};

struct GELU {
  GeluForm approximate = GeluForm::exact;
  auto operator()(const TensorLike auto& x) const { return gelu(x, approximate); }
};

struct LeakyReLU {
  double negative_slope = 0.01;
  auto operator()(const TensorLike auto& x) const { return leaky_relu(x, negative_slope); }
};

struct ELU {
  double alpha = 1;
  auto operator()(const TensorLike auto& x) const { return elu(x, alpha); }
};

struct Softplus {
  double beta = 1;
  double threshold = 20;
  auto operator()(const TensorLike auto& x) const { return softplus(x, beta, threshold); }
};

struct Hardtanh {
  double min_val = -1;
  double max_val = 1;
  auto operator()(const TensorLike auto& x) const { return hardtanh(x, min_val, max_val); }
};

struct GLU {
  Index dim = -1;
  auto operator()(const TensorLike auto& x) const { return glu(x, dim); }
};

struct Softmax {
  Index dim = -1;
  auto operator()(const TensorLike auto& x) const { return softmax(x, dim); }
};

struct LogSoftmax {
  Index dim = -1;
  auto operator()(const TensorLike auto& x) const { return log_softmax(x, dim); }
};

/// LeakyReLU with a learnt slope: one for all channels, or one for each.
template <class P = float>
struct PReLU {
  Parameter<detail::Flat<P>> weight;
  double first_slope;
  WEFT_MODULE(PReLU, weight, first_slope);

  PReLU(Index num_parameters = 1, double init = 0.25) : first_slope(init) {
    detail::check_at_least("PReLU", "num_parameters", num_parameters, 0);
    weight = detail::constant_parameter<detail::Flat<P>>(true, {num_parameters}, init);
  }

  void reset_parameters() const { detail::reset_constant(first_slope, weight); }

  auto operator()(const TensorLike auto& x) const { return prelu(x, weight); }
};

}  // namespace weft::nn
