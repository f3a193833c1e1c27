#pragma once

#include <vector>

#include "weft/nn/recurrent_stack.hpp"

// Recurrent layers. `x` is (L, N, input_size), or (N, L, input_size) with batch_first, or (L, input_size) for a single
// sequence. States are (num_layers * directions, N, size), without N for a single sequence; an undefined one is zeros.
// `lengths` gives each sequence's steps, in any order: past them the output is zero, and the final state is taken
// there.
namespace weft::nn {

template <class X>
struct RecurrentResult {
  /// The last layer's h at each step, shaped as `x` but for the features: the forward direction's, then the reverse's.
  X output;
  X h_n;
  WEFT_FIELDS(RecurrentResult, output, h_n);
};

template <class X>
struct LSTMResult {
  X output, h_n, c_n;
  WEFT_FIELDS(LSTMResult, output, h_n, c_n);
};

struct RNNOptions {
  Index num_layers = 1;
  RNNNonlinearity nonlinearity = RNNNonlinearity::tanh;
  bool bias = true;
  bool batch_first = false;
  /// Applied between layers, in training.
  double dropout = 0;
  bool bidirectional = false;
};

/// Elman's network: `auto [output, h_n] = rnn(x, h_0, lengths)`.
template <class P = float>
struct RNN {
  std::vector<detail::RecurrentWeights<P>> weights;
  RNNOptions options;
  bool training = true;
  WEFT_MODULE(RNN, weights, options, training);

  RNN(Index input_size, Index hidden_size, const RNNOptions& chosen = {})
      : weights(detail::stack_weights<P>("RNN", detail::RnnStep::gates, input_size, hidden_size, chosen)),
        options(chosen) {}

  auto operator()(const TensorLike auto& x, const TensorLike auto& h_0, const std::vector<Index>& lengths = {}) const {
    const detail::RnnStep step{options.nonlinearity};
    const auto all = detail::run_stack("RNN", step, *this, x, detail::states(h_0), lengths);
    return RecurrentResult<typename decltype(all)::value_type>{all[0], all[1]};
  }
  template <TensorLike X>
  auto operator()(const X& x, const std::vector<Index>& lengths = {}) const {
    return (*this)(x, detail::NoState<detail::RnnStep, X, detail::RecurrentWeights<P>>(), lengths);
  }
};

struct GRUOptions {
  Index num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  /// Applied between layers, in training.
  double dropout = 0;
  bool bidirectional = false;
};

/// `auto [output, h_n] = gru(x, h_0, lengths)`. The weights hold the reset, update and new gates, in that order.
template <class P = float>
struct GRU {
  std::vector<detail::RecurrentWeights<P>> weights;
  GRUOptions options;
  bool training = true;
  WEFT_MODULE(GRU, weights, options, training);

  GRU(Index input_size, Index hidden_size, const GRUOptions& chosen = {})
      : weights(detail::stack_weights<P>("GRU", detail::GruStep::gates, input_size, hidden_size, chosen)),
        options(chosen) {}

  auto operator()(const TensorLike auto& x, const TensorLike auto& h_0, const std::vector<Index>& lengths = {}) const {
    const auto all = detail::run_stack("GRU", detail::GruStep{}, *this, x, detail::states(h_0), lengths);
    return RecurrentResult<typename decltype(all)::value_type>{all[0], all[1]};
  }
  template <TensorLike X>
  auto operator()(const X& x, const std::vector<Index>& lengths = {}) const {
    return (*this)(x, detail::NoState<detail::GruStep, X, detail::RecurrentWeights<P>>(), lengths);
  }
};

struct LSTMOptions {
  Index num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  /// Applied between layers, in training.
  double dropout = 0;
  bool bidirectional = false;
  /// Unless 0, h is mapped down to this size at each step. c keeps hidden_size.
  Index proj_size = 0;
};

/// `auto [output, h_n, c_n] = lstm(x, h_0, c_0, lengths)`. The weights hold the input, forget, cell and output gates.
template <class P = float>
struct LSTM {
  std::vector<detail::RecurrentWeights<P>> weights;
  LSTMOptions options;
  bool training = true;
  WEFT_MODULE(LSTM, weights, options, training);

  LSTM(Index input_size, Index hidden_size, const LSTMOptions& chosen = {})
      : weights(detail::stack_weights<P>("LSTM", detail::LstmStep::gates, input_size, hidden_size, chosen,
                                         chosen.proj_size)),
        options(chosen) {}

  auto operator()(const TensorLike auto& x, const TensorLike auto& h_0, const TensorLike auto& c_0,
                  const std::vector<Index>& lengths = {}) const {
    const auto all = detail::run_stack("LSTM", detail::LstmStep{}, *this, x, detail::states(h_0, c_0), lengths);
    return LSTMResult<typename decltype(all)::value_type>{all[0], all[1], all[2]};
  }
  template <TensorLike X>
  auto operator()(const X& x, const std::vector<Index>& lengths = {}) const {
    const detail::NoState<detail::LstmStep, X, detail::RecurrentWeights<P>> none;
    return (*this)(x, none, none, lengths);
  }
};

}  // namespace weft::nn
