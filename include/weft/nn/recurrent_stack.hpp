#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/checks.hpp"
#include "weft/core/fields.hpp"
#include "weft/nn/init.hpp"
#include "weft/nn/recurrent_steps.hpp"
#include "weft/ops/dropout.hpp"
#include "weft/ops/where.hpp"

// What RNN, GRU and LSTM share: their weights, and the loops over layers, directions and time.
namespace weft::detail {

/// One direction of one layer. Only an LSTM with a proj_size has weight_hr.
template <class P>
struct RecurrentWeights {
  Parameter<Flat<P>> weight_ih, weight_hh, bias_ih, bias_hh, weight_hr;
  std::string weft_suffix;
  WEFT_FIELDS(RecurrentWeights, weight_ih, weight_hh, bias_ih, bias_hh, weight_hr, weft_suffix);

  void reset_parameters() const {
    const Index hidden = (weight_hr.defined() ? weight_hr : weight_hh).size(1);
    reset_uniform(hidden, weight_ih, weight_hh, bias_ih, bias_hh, weight_hr);
  }
};

/// Fills in the four parameters that cells and layers have in common.
template <class P>
void draw_recurrent_weights(auto& w, Index gates, Index inputs, Index hidden, Index outputs, bool bias) {
  w.weight_ih = uniform_parameter<Flat<P>>({gates * hidden, inputs}, hidden);
  w.weight_hh = uniform_parameter<Flat<P>>({gates * hidden, outputs}, hidden);
  if (!bias) return;
  w.bias_ih = uniform_parameter<Flat<P>>({gates * hidden}, hidden);
  w.bias_hh = uniform_parameter<Flat<P>>({gates * hidden}, hidden);
}

inline void check_recurrent_sizes(std::string_view layer, Index input_size, Index hidden_size) {
  check_at_least(layer, "input_size", input_size);
  check_at_least(layer, "hidden_size", hidden_size, 1);
  check_sizes(layer, {hidden_size, LstmStep::gates});
}

/// Layer by layer, each forward direction before its reverse.
template <class P>
std::vector<RecurrentWeights<P>> stack_weights(std::string_view name, Index gates, Index input_size, Index hidden_size,
                                               const auto& options, Index proj_size = 0) {
  check_recurrent_sizes(name, input_size, hidden_size);
  check_at_least(name, "num_layers", options.num_layers, 1);
  check_probability(name, "dropout", options.dropout);
  if (proj_size < 0 || proj_size >= hidden_size) {
    fail(name, {"'proj_size' is ", proj_size, ", expected 0 or a size below 'hidden_size', ", hidden_size, "."});
  }
  const Index directions = options.bidirectional ? 2 : 1, outputs = proj_size > 0 ? proj_size : hidden_size;
  std::vector<RecurrentWeights<P>> weights;
  for (Index layer = 0; layer < options.num_layers; ++layer) {
    for (Index direction = 0; direction < directions; ++direction) {
      RecurrentWeights<P>& w = weights.emplace_back();
      const Index inputs = layer == 0 ? input_size : directions * outputs;
      draw_recurrent_weights<P>(w, gates, inputs, hidden_size, outputs, options.bias);
      if (proj_size > 0) w.weight_hr = uniform_parameter<Flat<P>>({proj_size, hidden_size}, hidden_size);
      w.weft_suffix = concat({"_l", layer, direction == 0 ? "" : "_reverse"});
    }
  }
  return weights;
}

/// Where time runs in a batch of sequences, and where each of them ends.
struct Timeline {
  [[gnu::noinline]] Timeline(std::string_view layer, const Shape& x, bool batch_first,
                             const std::vector<Index>& lengths, Device device)
      : axis(batch_first && x.rank() == 3 ? 1 : 0), shortest(x[axis]), longest(x[axis]) {
    const Index steps = x[axis], batch = x.rank() == 3 ? x[1 - axis] : 1;
    if (steps == 0) fail(layer, {"'x' has shape ", x, ", expected at least one step along axis ", axis, "."});
    if (lengths.empty()) return;
    if (static_cast<Index>(lengths.size()) != batch) {
      fail(layer, {"got ", lengths.size(), " 'lengths', expected ", batch, ", one for each sequence in 'x'."});
    }
    longest = 0;
    for (const Index length : lengths) {
      if (length < 1 || length > steps) fail(layer, {"'lengths' holds ", length, ", expected 1 to ", steps, "."});
      shortest = smaller(shortest, length);
      longest = larger(longest, length);
    }
    if (shortest == steps) return;
    std::vector<bool> flags;
    for (Index at = 0; at < steps * batch; ++at) {
      flags.push_back(axis == 0 ? at / batch < lengths[at % batch] : at % steps < lengths[at / steps]);
    }
    const OnDevice beside(device);
    running = tensor(flags, x.with(x.rank() - 1, 1));
  }

  int axis;
  Index shortest, longest;
  /// The input's shape with one feature: true before each sequence's end. Undefined if none ends early.
  Tensor<bool> running;
};

/// One direction of one layer. Returns the output of every step, and leaves the last state in `state`. A sequence keeps
/// its state outside its own steps, so the reverse direction starts at its end.
template <class Step, class X, std::size_t count>
auto run_direction(const Step& step, const auto& projected, std::array<X, count>& state, const auto& w,
                   const Timeline& time, bool reverse) {
  // One unbind and one stack, as a slice for each step would make backward quadratic.
  const auto inputs = unbind(projected, time.axis);
  const auto steps = static_cast<Index>(inputs.size());
  std::vector<X> outputs(steps);
  for (Index turn = 0; turn < steps; ++turn) {
    const Index t = reverse ? steps - 1 - turn : turn;
    if (t < time.longest) {
      std::array<X, count> next = step(inputs[t], state, w);
      if (w.weight_hr.defined()) next[0] = linear(next[0], w.weight_hr);
      for (std::size_t k = 0; k < count; ++k) {
        state[k] = t < time.shortest ? next[k] : where(select(time.running, time.axis, t), next[k], state[k]);
      }
    }
    outputs[t] = state[0];
  }
  return stack(outputs, time.axis);
}

/// The output of the last layer, and the final h (and c) of all. `net` has weights, options and training.
template <class Step, class Initial, std::size_t count>
auto run_stack(std::string_view name, const Step& step, const auto& net, const auto& x,
               const std::array<Initial, count>& initial, const std::vector<Index>& lengths) {
  const auto& first = net.weights.at(0);
  check_recurrent_input(name, x.shape(), 3, first.weight_ih.size(1));
  const Timeline time(name, x.shape(), net.options.batch_first, lengths, x.device());
  const auto runs = static_cast<Index>(net.weights.size());

  using Given = decltype(select(initial[0], 0, 0));
  std::vector<std::array<Given, count>> given(runs);
  for (std::size_t k = 0; k < count; ++k) {
    if (!initial[k].defined()) continue;
    const Index size = k == 0 ? first.weight_hh.size(1) : first.weight_hh.size(0) / Step::gates;
    const Shape expected = x.shape().with(x.rank() - 1, size).erased(time.axis).inserted(0, runs);
    check_shape(name, k == 0 ? "h_0" : "c_0", initial[k].shape(), expected);
    for (Index run = 0; run < runs; ++run) given[run][k] = select(initial[k], 0, run);
  }

  using State = decltype(first_state(name, Step::project(x, first), given[0], first));
  std::array<std::vector<typename State::value_type>, count> finals;
  const Index directions = net.options.bidirectional ? 2 : 1;
  const auto run_layer = [&](const auto& input, Index layer) {
    const auto run = [&](Index direction) {
      const auto& w = net.weights.at(layer * directions + direction);
      const auto projected = Step::project(input, w);
      State state = first_state(name, select(projected, time.axis, 0), given[layer * directions + direction], w);
      auto output = run_direction(step, projected, state, w, time, direction == 1);
      for (std::size_t k = 0; k < count; ++k) finals[k].push_back(state[k]);
      return output;
    };
    auto output = run(0);
    if (directions == 2) output = cat(std::vector{output, run(1)}, -1);
    return output;
  };

  // Padding may hold anything, and a NaN in it would reach the weights' gradients.
  auto output = time.running.defined() ? run_layer(where(time.running, x, 0), 0) : run_layer(x, 0);
  for (Index layer = 1; layer < runs / directions; ++layer) {
    output = run_layer(dropout(output, net.options.dropout, net.training), layer);
  }
  if (time.running.defined()) output = where(time.running, output, 0);
  std::array<decltype(output), count + 1> result{output};
  for (std::size_t k = 0; k < count; ++k) result[k + 1] = stack(finals[k], 0);
  return result;
}

}  // namespace weft::detail
