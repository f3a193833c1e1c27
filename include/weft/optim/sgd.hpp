#pragma once

#include <string_view>

#include "weft/optim/optimizer.hpp"

namespace weft {
namespace optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  /// Only 1 - dampening of each gradient after the first enters the momentum.
  double dampening = 0;
  /// Adds this multiple of the parameter to its gradient.
  double weight_decay = 0;
  bool nesterov = false;
};

}  // namespace optim

namespace detail {

struct SgdRule {
  using Options = optim::SGDOptions;
  using Step = kernels::SgdStep;
  static constexpr std::string_view name = "SGD";
  static constexpr std::string_view kind = "sgd";
  static constexpr std::string_view state_names[] = {"momentum_buffer"};
  static constexpr int required_states = 0;

  static int states_in_use(const Options& options) { return options.momentum != 0 ? 1 : 0; }

  static void check(const Options& options) {
    check_option(name, "lr", options.lr);
    check_option(name, "momentum", options.momentum);
    check_option(name, "dampening", options.dampening);
    check_option(name, "weight_decay", options.weight_decay);
    if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
      fail(name, {"got 'nesterov' with 'momentum' ", options.momentum, " and 'dampening' ", options.dampening,
                  ", expected momentum above 0 and no dampening."});
    }
  }

  static portable::SgdStep coefficients(const Options& options, i64 /*step*/, bool fresh_state) {
    return {.lr = options.lr,
            .penalty = options.weight_decay,
            .momentum = options.momentum,
            .gain = fresh_state ? 1 : 1 - options.dampening,
            .nesterov = options.nesterov};
  }
};

}  // namespace detail

namespace optim {

/// `optim::SGD optimizer(model, {.lr = 0.1, .momentum = 0.9});`
using SGD = detail::Optimizer<detail::SgdRule>;

}  // namespace optim
}  // namespace weft
