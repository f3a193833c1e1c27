#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/ops/activations.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/linear.hpp"
#include "weft/ops/split.hpp"

// One step of each kind of recurrence, for the layers and the cells alike. `project` is the part that needs no state,
// so a layer does it for all steps at once. `w` is anything that has weight_ih, weight_hh, bias_ih and bias_hh.
namespace weft {
namespace nn {

enum class RNNNonlinearity : std::uint8_t { tanh, relu };

}  // namespace nn

namespace detail {

auto sigmoid_slope(const auto& x) {
  const auto s = sigmoid(x);
  return s * (1 - s);
}

auto tanh_slope(const auto& x) {
  const auto t = tanh(x);
  return 1 - t * t;
}

// The rules take gates before their nonlinearities, and recompute those in backward, which costs less than more ops.

struct GatedTanh {
  static constexpr std::string_view name = "gated_tanh";

  static auto forward(const auto& gate, const auto& x) { return sigmoid(gate) * tanh(x); }
  static auto backward(Wrt<0>, const auto& grad, const auto& gate, const auto& x) {
    return grad * sigmoid_slope(gate) * tanh(x);
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& gate, const auto& x) {
    return grad * sigmoid(gate) * tanh_slope(x);
  }
};

struct LstmMemory {
  static constexpr std::string_view name = "lstm_memory";

  static auto forward(const auto& f, const auto& c, const auto& added) { return sigmoid(f) * c + added; }
  static auto backward(Wrt<0>, const auto& grad, const auto& f, const auto& c, const auto& /*added*/) {
    return grad * sigmoid_slope(f) * c;
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& f, const auto&...) { return grad * sigmoid(f); }
  static auto backward(Wrt<2>, const auto& grad, const auto&...) { return grad; }
};

/// `x` and `h` are the input's and the state's shares of the new gate.
struct GruCandidate {
  static constexpr std::string_view name = "gru_candidate";

  static auto forward(const auto& r, const auto& x, const auto& h) { return tanh(x + sigmoid(r) * h); }
  static auto backward(Wrt<0>, const auto& grad, const auto& r, const auto& x, const auto& h) {
    return grad * slope(r, x, h) * sigmoid_slope(r) * h;
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& r, const auto& x, const auto& h) {
    return grad * slope(r, x, h);
  }
  static auto backward(Wrt<2>, const auto& grad, const auto& r, const auto& x, const auto& h) {
    return grad * slope(r, x, h) * sigmoid(r);
  }
  static auto slope(const auto& r, const auto& x, const auto& h) { return tanh_slope(x + sigmoid(r) * h); }
};

struct GruBlend {
  static constexpr std::string_view name = "gru_blend";

  static auto forward(const auto& z, const auto& n, const auto& h) { return n + sigmoid(z) * (h - n); }
  static auto backward(Wrt<0>, const auto& grad, const auto& z, const auto& n, const auto& h) {
    return grad * sigmoid_slope(z) * (h - n);
  }
  static auto backward(Wrt<1>, const auto& grad, const auto& z, const auto&...) { return grad * sigmoid(-z); }
  static auto backward(Wrt<2>, const auto& grad, const auto& z, const auto&...) { return grad * sigmoid(z); }
};

/// Takes bias_hh out of the steps, which spares each of them a gradient.
auto project_with_both_biases(const auto& x, const auto& w) {
  decltype(w.bias_ih + w.bias_hh) bias;
  if (w.bias_ih.defined()) bias = w.bias_ih + w.bias_hh;
  return linear(x, w.weight_ih, bias);
}

struct RnnStep {
  static constexpr Index gates = 1;
  nn::RNNNonlinearity nonlinearity;

  static auto project(const auto& x, const auto& w) { return project_with_both_biases(x, w); }

  template <class X>
  std::array<X, 1> operator()(const auto& projected, const std::array<X, 1>& state, const auto& w) const {
    const auto total = projected + linear(state[0], w.weight_hh);
    return {nonlinearity == nn::RNNNonlinearity::relu ? relu(total) : tanh(total)};
  }
};

struct GruStep {
  static constexpr Index gates = 3;

  static auto project(const auto& x, const auto& w) { return linear(x, w.weight_ih, w.bias_ih); }

  template <class X>
  std::array<X, 1> operator()(const auto& projected, const std::array<X, 1>& state, const auto& w) const {
    const auto [x_r, x_z, x_n] = chunk<3>(projected, -1);
    const auto [h_r, h_z, h_n] = chunk<3>(linear(state[0], w.weight_hh, w.bias_hh), -1);
    return {elementwise(GruBlend{}, x_z + h_z, elementwise(GruCandidate{}, x_r + h_r, x_n, h_n), state[0])};
  }
};

struct LstmStep {
  static constexpr Index gates = 4;

  static auto project(const auto& x, const auto& w) { return project_with_both_biases(x, w); }

  template <class X>
  std::array<X, 2> operator()(const auto& projected, const std::array<X, 2>& state, const auto& w) const {
    const auto [i, f, g, o] = chunk<4>(projected + linear(state[0], w.weight_hh), -1);
    const auto c = elementwise(LstmMemory{}, f, state[1], elementwise(GatedTanh{}, i, g));
    return {elementwise(GatedTanh{}, o, c), c};
  }
};

/// h, or h and c, as handles of one type.
template <class T, class L, class... M>
auto states(const Tensor<T, L>& h, const Tensor<T, M>&... c) {
  using Layout = std::conditional_t<!DenseLayout<L> && (std::same_as<L, M> && ...), L, strided>;
  return std::array<Tensor<T, Layout>, 1 + sizeof...(M)>{h, c...};
}

/// An undefined tensor of the type that a state has unless one is given.
template <class Step, class X, class Weights>
using NoState = decltype(Step::project(std::declval<const X&>(), std::declval<const Weights&>()));

/// The given h and c, or zeros for those that are undefined. Adding them to zeros gives them the type of later states.
template <class X, std::size_t count>
auto first_state(std::string_view name, const auto& projected, const std::array<X, count>& given, const auto& w) {
  const Index sizes[] = {w.weight_hh.size(1), w.weight_hh.size(0) / LstmStep::gates};
  using State = decltype(projected + given[0]);
  std::array<State, count> state;
  for (std::size_t k = 0; k < count; ++k) {
    const auto zero = zeros_like(narrow(projected, -1, 0, sizes[k]));
    if (given[k].defined()) {
      state[k] = zero + given[k];
    } else if constexpr (std::is_constructible_v<State, decltype(zero)>) {
      state[k] = State(zero);
    } else {
      fail(name, {"got an undefined state in a layout that the layer does not give, expected a defined one."});
    }
  }
  return state;
}

/// Throws unless `x` has `rank` axes, or one fewer for want of a batch, and the last has `features` positions.
[[gnu::noinline]] inline void check_recurrent_input(std::string_view layer, const Shape& x, int rank, Index features) {
  if ((x.rank() != rank && x.rank() != rank - 1) || x.back() != features) {
    fail(layer, {"'x' has shape ", x, ", expected ", rank - 1, " or ", rank, " axes and a last size of ", features,
                 ", the 'input_size'."});
  }
}

}  // namespace detail
}  // namespace weft
