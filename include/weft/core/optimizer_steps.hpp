#pragma once

#include "weft/core/number_maths.hpp"

// What an optimizer does to one element, on every device. A step's `in<V>()` gives its coefficients as Vs, and a
// function that takes a parameter and its gradient, updates the first `states` of its state, and gives its new value.
namespace weft::detail::portable {

/// The parameter and its gradient hold Ts, and the state Compute<T>s. State that is not in use is null. All lie alike
/// in memory, so a step is one pass whatever the layout.
struct StepOperands {
  void* parameter;
  void* gradient;
  void* state[3];

  constexpr int states() const {
    return state[2] != nullptr ? 3 : state[1] != nullptr ? 2 : state[0] != nullptr ? 1 : 0;
  }
};

struct AdamStep {
  static constexpr int max_states = 3;

  /// Weight decay, as a factor on the parameter or as a term of the gradient.
  double shrink, penalty;
  double beta1, beta2, eps;
  /// Both include the corrections for moments that started at zero.
  double step_size, root_scale;

  template <class V>
  struct Update {
    V shrink, penalty, beta1, gain1, beta2, gain2, eps, step_size, root_scale;
    bool penalised;

    [[gnu::always_inline]] constexpr V operator()(V p, V g, V (&state)[max_states], int states) const {
      if (penalised) g = fma(penalty, p, g);
      const V mean = state[0] = fma(gain1, g, beta1 * state[0]);
      V square = state[1] = fma(gain2 * g, g, beta2 * state[1]);
      if (states == 3) square = state[2] = where(state[2] > square, state[2], square);
      return p * shrink - step_size * mean / fma(sqrt(square), root_scale, eps);
    }
  };

  template <class V>
  [[gnu::always_inline]] Update<V> in() const {
    return {V(shrink),    V(penalty), V(beta1),     V(1 - beta1),  V(beta2),
            V(1 - beta2), V(eps),     V(step_size), V(root_scale), penalty != 0};
  }
  bool operator==(const AdamStep&) const = default;
};

struct SgdStep {
  static constexpr int max_states = 1;

  double lr, penalty, momentum;
  /// The share of the gradient that enters the momentum buffer.
  double gain;
  bool nesterov;

  template <class V>
  struct Update {
    V lr, penalty, momentum, gain;
    bool penalised, nesterov;

    [[gnu::always_inline]] constexpr V operator()(V p, V g, V (&state)[max_states], int states) const {
      if (penalised) g = fma(penalty, p, g);
      if (states == 1) {
        const V velocity = state[0] = fma(gain, g, momentum * state[0]);
        g = nesterov ? fma(momentum, velocity, g) : velocity;
      }
      return fma(-lr, g, p);
    }
  };

  template <class V>
  [[gnu::always_inline]] Update<V> in() const {
    return {V(lr), V(penalty), V(momentum), V(gain), penalty != 0, nesterov};
  }
  bool operator==(const SgdStep&) const = default;
};

/// What takes gradients whose norm is `norm` down to `max_norm`. From 1 up, they are left as they are.
constexpr double clipping_scale(double norm, double max_norm) { return max_norm / (norm + 1e-6); }

}  // namespace weft::detail::portable
