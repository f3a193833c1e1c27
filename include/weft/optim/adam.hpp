#pragma once

#include <array>
#include <string_view>
#include <type_traits>

#include "weft/optim/optimizer.hpp"

namespace weft {
namespace optim {

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  /// Adds this multiple of the parameter to its gradient.
  double weight_decay = 0;
  /// Divides by the largest second moment so far.
  bool amsgrad = false;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  /// Each step multiplies the parameter by 1 - lr * weight_decay.
  double weight_decay = 1e-2;
  bool amsgrad = false;
};

}  // namespace optim

namespace detail {

template <bool decoupled>
struct AdamRule {
  using Options = std::conditional_t<decoupled, optim::AdamWOptions, optim::AdamOptions>;
  using Step = kernels::AdamStep;
  static constexpr std::string_view name = decoupled ? "AdamW" : "Adam";
  static constexpr std::string_view kind = "adam";
  static constexpr std::string_view state_names[] = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  static constexpr int required_states = 2;

  static int states_in_use(const Options& options) { return options.amsgrad ? 3 : 2; }

  static void check(const Options& options) {
    check_option(name, "lr", options.lr);
    check_option(name, "betas[0]", options.betas[0], 1);
    check_option(name, "betas[1]", options.betas[1], 1);
    check_option(name, "eps", options.eps);
    check_option(name, "weight_decay", options.weight_decay);
  }

  static portable::AdamStep coefficients(const Options& options, i64 step, bool /*fresh_state*/) {
    const auto [beta1, beta2] = options.betas;
    const auto steps = static_cast<double>(step);
    return {.shrink = decoupled ? 1 - options.lr * options.weight_decay : 1,
            .penalty = decoupled ? 0 : options.weight_decay,
            .beta1 = beta1,
            .beta2 = beta2,
            .eps = options.eps,
            .step_size = options.lr / (1 - __builtin_pow(beta1, steps)),
            .root_scale = 1 / __builtin_sqrt(1 - __builtin_pow(beta2, steps))};
  }
};

}  // namespace detail

namespace optim {

/// `optim::Adam optimizer(model, {.lr = 1e-3});`
using Adam = detail::Optimizer<detail::AdamRule<false>>;
/// Adam with weight decay that does not pass through the moments.
using AdamW = detail::Optimizer<detail::AdamRule<true>>;

}  // namespace optim
}  // namespace weft
