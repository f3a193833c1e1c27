#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "weft/nn/recurrent_stack.hpp"

// Single steps. `x` is (N, input_size) and states are (N, hidden_size), or both lack N. An undefined state is zeros.
namespace weft {
namespace detail {

template <class P>
void draw_cell_weights(std::string_view name, auto& cell, Index gates, Index input_size, Index hidden_size, bool bias) {
  check_recurrent_sizes(name, input_size, hidden_size);
  draw_recurrent_weights<P>(cell, gates, input_size, hidden_size, hidden_size, bias);
}

template <class Step, class X, std::size_t count>
auto run_cell(std::string_view name, const Step& step, const auto& cell, const auto& x,
              const std::array<X, count>& given) {
  check_recurrent_input(name, x.shape(), 2, cell.weight_ih.size(1));
  const Shape expected = x.shape().with(x.rank() - 1, cell.weight_hh.size(1));
  for (std::size_t k = 0; k < count; ++k) {
    if (given[k].defined()) check_shape(name, k == 0 ? "h" : "c", given[k].shape(), expected);
  }
  const auto projected = Step::project(x, cell);
  return step(projected, first_state(name, projected, given, cell), cell);
}

}  // namespace detail

namespace nn {

struct RNNCellOptions {
  bool bias = true;
  RNNNonlinearity nonlinearity = RNNNonlinearity::tanh;
};

/// `h = cell(x, h)`.
template <class P = float>
struct RNNCell {
  Parameter<detail::Flat<P>> weight_ih, weight_hh, bias_ih, bias_hh;
  RNNNonlinearity nonlinearity;
  WEFT_MODULE(RNNCell, weight_ih, weight_hh, bias_ih, bias_hh, nonlinearity);

  RNNCell(Index input_size, Index hidden_size, const RNNCellOptions& options = {})
      : nonlinearity(options.nonlinearity) {
    detail::draw_cell_weights<P>("RNNCell", *this, detail::RnnStep::gates, input_size, hidden_size, options.bias);
  }

  void reset_parameters() const { detail::reset_uniform(weight_hh.size(1), weight_ih, weight_hh, bias_ih, bias_hh); }

  auto operator()(const TensorLike auto& x, const TensorLike auto& h) const {
    return detail::run_cell("RNNCell", detail::RnnStep{nonlinearity}, *this, x, detail::states(h))[0];
  }
  template <TensorLike X>
  auto operator()(const X& x) const {
    return (*this)(x, detail::NoState<detail::RnnStep, X, RNNCell>());
  }
};

struct GRUCellOptions {
  bool bias = true;
};

/// `h = cell(x, h)`.
template <class P = float>
struct GRUCell {
  Parameter<detail::Flat<P>> weight_ih, weight_hh, bias_ih, bias_hh;
  WEFT_MODULE(GRUCell, weight_ih, weight_hh, bias_ih, bias_hh);

  GRUCell(Index input_size, Index hidden_size, const GRUCellOptions& options = {}) {
    detail::draw_cell_weights<P>("GRUCell", *this, detail::GruStep::gates, input_size, hidden_size, options.bias);
  }

  void reset_parameters() const { detail::reset_uniform(weight_hh.size(1), weight_ih, weight_hh, bias_ih, bias_hh); }

  auto operator()(const TensorLike auto& x, const TensorLike auto& h) const {
    return detail::run_cell("GRUCell", detail::GruStep{}, *this, x, detail::states(h))[0];
  }
  template <TensorLike X>
  auto operator()(const X& x) const {
    return (*this)(x, detail::NoState<detail::GruStep, X, GRUCell>());
  }
};

struct LSTMCellOptions {
  bool bias = true;
};

/// `auto [next_h, next_c] = cell(x, h, c)`.
template <class P = float>
struct LSTMCell {
  Parameter<detail::Flat<P>> weight_ih, weight_hh, bias_ih, bias_hh;
  WEFT_MODULE(LSTMCell, weight_ih, weight_hh, bias_ih, bias_hh);

  LSTMCell(Index input_size, Index hidden_size, const LSTMCellOptions& options = {}) {
    detail::draw_cell_weights<P>("LSTMCell", *this, detail::LstmStep::gates, input_size, hidden_size, options.bias);
  }

  void reset_parameters() const { detail::reset_uniform(weight_hh.size(1), weight_ih, weight_hh, bias_ih, bias_hh); }

  auto operator()(const TensorLike auto& x, const TensorLike auto& h, const TensorLike auto& c) const {
    return detail::run_cell("LSTMCell", detail::LstmStep{}, *this, x, detail::states(h, c));
  }
  template <TensorLike X>
  auto operator()(const X& x) const {
    const detail::NoState<detail::LstmStep, X, LSTMCell> none;
    return (*this)(x, none, none);
  }
};

}  // namespace nn
}  // namespace weft
