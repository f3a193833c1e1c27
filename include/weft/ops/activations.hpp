#pragma once

#include <cstdint>
#include <numbers>
#include <string_view>

#include "weft/ops/exponential.hpp"
#include "weft/ops/interval.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/rounding.hpp"
#include "weft/ops/split.hpp"

// The nonlinearities of networks, with PyTorch's defaults.
namespace weft {
namespace detail {

struct Relu {
  static constexpr std::string_view name = "relu";
  static constexpr Saves saves = Saves::output;

  static auto forward(const auto& x) { return where(x <= 0, 0, x); }
  static auto backward(const auto& grad, const auto& y) { return where(y <= 0, 0, grad); }
};

struct LeakyRelu {
  static constexpr std::string_view name = "leaky_relu";
  double slope;

  auto forward(const auto& x) const { return where(x > 0, x, x * slope); }
  auto backward(const auto& grad, const auto& x) const { return where(x > 0, grad, grad * slope); }
};

struct Prelu {
  static constexpr std::string_view name = "prelu";

  static auto forward(const auto& x, const auto& slope) { return where(x > 0, x, x * slope); }
  static auto backward(Wrt<0>, const auto& grad, const auto& x, const auto& slope) {
    return where(x > 0, grad, grad * slope);
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& x, const auto& /*slope*/) {
    return where(x > 0, 0, grad * x);
  }
};

struct Elu {
  static constexpr std::string_view name = "elu";
  double alpha, scale = 1;

  auto forward(const auto& x) const { return where(x > 0, x, expm1(x) * alpha) * scale; }
  // The inner choice keeps an overflow on the unused side out of higher derivatives.
  auto backward(const auto& grad, const auto& x) const {
    return where(x > 0, grad, grad * exp(where(x > 0, 0, x)) * alpha) * scale;
  }
};

struct Silu {
  static constexpr std::string_view name = "silu";

  static auto forward(const auto& x) { return x * sigmoid(x); }
  // Recomputes the sigmoid so that the graph keeps only x alive.
  static auto backward(const auto& grad, const auto& x) {
    const auto s = sigmoid(x);
    return grad * s * (1 + x * (1 - s));
  }
};

struct Gelu {
  static constexpr std::string_view name = "gelu";

  static auto forward(const auto& x) { return x * normal_cdf(x); }
  static auto backward(const auto& grad, const auto& x) {
    constexpr double peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    return grad * (normal_cdf(x) + x * exp(x * x * -0.5) * peak);
  }
  static auto normal_cdf(const auto& x) { return erf(x * (1 / std::numbers::sqrt2)) * 0.5 + 0.5; }
  template <int N>
  static auto normal_cdf(const kernels::Vec<float, N>& x) {
    return kernels::normal_cdf(x);
  }
};

/// (1 + tanh(u)) / 2 is sigmoid(2u), which is quicker.
struct GeluTanh {
  static constexpr std::string_view name = "gelu";
  static constexpr double linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi, cubic = 0.044715 * linear;

  static auto forward(const auto& x) { return x * gate(x); }
  static auto backward(const auto& grad, const auto& x) {
    const auto s = gate(x);
    return grad * s * (1 + x * (1 - s) * (x * x * (3 * cubic) + linear));
  }
  static auto gate(const auto& x) { return sigmoid(x * (x * x * cubic + linear)); }
};

struct Softplus {
  static constexpr std::string_view name = "softplus";
  double beta, threshold;

  auto forward(const auto& x) const { return where(x * beta > threshold, x, log1p(exp(x * beta)) / beta); }
  auto backward(const auto& grad, const auto& x) const {
    return where(x * beta > threshold, grad, grad * sigmoid(x * beta));
  }
};

struct LogSigmoid {
  static constexpr std::string_view name = "logsigmoid";

  static auto forward(const auto& x) { return where(x > 0, 0, x) - log1p(exp(-abs(x))); }
  static auto backward(const auto& grad, const auto& x) { return grad * sigmoid(-x); }
};

struct Mish {
  static constexpr std::string_view name = "mish";

  static auto forward(const auto& x) { return x * gate(x); }
  static auto backward(const auto& grad, const auto& x) {
    const auto t = gate(x);
    return grad * (t + x * sigmoid(x) * (1 - t * t));
  }
  // From 20 up the gate is 1 to the last bit, and the exponential would soon overflow.
  static auto gate(const auto& x) { return tanh(log1p(exp(where(x > 20, 20, x)))); }
};

struct Hardtanh {
  static constexpr std::string_view name = "hardtanh";
  double low, high;

  auto forward(const auto& x) const { return where(x < low, low, where(x > high, high, x)); }
  auto backward(const auto& grad, const auto& x) const { return where((x <= low) | (x >= high), 0, grad); }
};

struct Hardsigmoid {
  static constexpr std::string_view name = "hardsigmoid";

  static auto forward(const auto& x) { return Hardtanh{0, 6}.forward(x + 3) / 6; }
  static auto backward(const auto& grad, const auto& x) { return where((x > -3) & (x < 3), grad / 6, 0); }
};

struct Hardswish {
  static constexpr std::string_view name = "hardswish";

  static auto forward(const auto& x) { return x * Hardsigmoid::forward(x); }
  static auto backward(const auto& grad, const auto& x) {
    return where(x <= -3, 0, where(x < 3, grad * (x / 3 + 0.5), grad));
  }
};

}  // namespace detail

enum class GeluForm : std::uint8_t { exact, tanh };

auto relu(const TensorLike auto& x) { return elementwise(detail::Relu{}, x); }
/// x * sigmoid(x).
auto silu(const TensorLike auto& x) { return detail::elementwise_floating(detail::Silu{}, x); }
/// x * tanh(softplus(x)).
auto mish(const TensorLike auto& x) { return detail::elementwise_floating(detail::Mish{}, x); }
/// log(sigmoid(x)), without overflow.
auto logsigmoid(const TensorLike auto& x) { return detail::elementwise_floating(detail::LogSigmoid{}, x); }
/// relu6(x + 3) / 6.
auto hardsigmoid(const TensorLike auto& x) { return detail::elementwise_floating(detail::Hardsigmoid{}, x); }
/// x * hardsigmoid(x).
auto hardswish(const TensorLike auto& x) { return detail::elementwise_floating(detail::Hardswish{}, x); }

auto leaky_relu(const TensorLike auto& x, double negative_slope = 0.01) {
  return detail::elementwise_floating(detail::LeakyRelu{negative_slope}, x);
}
/// x above 0, and alpha * (exp(x) - 1) elsewhere.
auto elu(const TensorLike auto& x, double alpha = 1) { return detail::elementwise_floating(detail::Elu{alpha}, x); }
/// elu, with the alpha and the scale of self-normalising networks.
auto selu(const TensorLike auto& x) {
  return detail::elementwise_floating(detail::Elu{1.6732632423543772, 1.0507009873554805}, x);
}

/// x times the normal distribution function of x, or the usual tanh approximation of that.
auto gelu(const TensorLike auto& x, GeluForm form = GeluForm::exact) {
  if (form == GeluForm::tanh) return detail::elementwise_floating(detail::GeluTanh{}, x);
  return detail::elementwise_floating(detail::Gelu{}, x);
}

/// log(1 + exp(beta * x)) / beta, and x itself where beta * x is above `threshold`.
auto softplus(const TensorLike auto& x, double beta = 1, double threshold = 20) {
  return detail::elementwise_floating(detail::Softplus{beta, threshold}, x);
}

auto hardtanh(const TensorLike auto& x, double low = -1, double high = 1) {
  if (!(low <= high)) detail::fail("hardtanh", {"'low' is ", low, ", expected at most 'high', ", high, "."});
  return detail::elementwise_floating(detail::Hardtanh{low, high}, x);
}
auto relu6(const TensorLike auto& x) { return hardtanh(x, 0, 6); }

/// leaky_relu with a learnt slope: `weight` has one element, or one for each channel (axis 1).
auto prelu(const TensorLike auto& x, const TensorLike auto& weight) {
  Shape shape = Shape::filled(x.rank(), 1);
  if (weight.numel() != 1) {
    detail::check_shape("prelu", "weight", weight.shape(), {x.rank() > 1 ? x.size(1) : 1});
    shape[1] = weight.numel();
  }
  return elementwise(detail::Prelu{}, x, reshape(weight, shape));
}

/// The first half of `axis` times the sigmoid of the second.
auto glu(const TensorLike auto& x, Index axis = -1) {
  if (x.shape()[detail::existing_axis("glu", x.shape(), axis)] % 2 != 0) {
    detail::fail("glu", {"'x' has shape ", x.shape(), ", expected an even size along axis ", axis, "."});
  }
  const auto [value, gate] = chunk<2>(x, axis);
  return value * sigmoid(gate);
}

}  // namespace weft
