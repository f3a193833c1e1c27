#pragma once

#include <initializer_list>
#include <numbers>
#include <string_view>

#include "weft/core/checks.hpp"

// A schedule is a pure function of the step, counted from 0, so it has no state to store. Each gives a factor for
// `optimizer.set_lr_factor`, and they combine by multiplication.
namespace weft {
namespace detail {

/// From 0 at step 0 to 1 at step `steps` and after.
inline double progress(std::string_view op, Index step, Index steps) {
  check_at_least(op, "step", step, 0);
  check_at_least(op, "steps", steps, 1);
  return static_cast<double>(smaller(step, steps)) / static_cast<double>(steps);
}

}  // namespace detail

namespace optim {

/// 1 / steps, 2 / steps... and then 1. With `steps` 0 there is no warm-up.
inline double warmup(Index step, Index steps) {
  detail::check_at_least("warmup", "step", step, 0);
  detail::check_at_least("warmup", "steps", steps, 0);
  return step < steps ? static_cast<double>(step + 1) / static_cast<double>(steps) : 1;
}

/// Half a cosine wave from 1 down to `last`, which is reached at step `steps`. For restarts, pass `step % steps`.
inline double cosine_decay(Index step, Index steps, double last = 0) {
  return last + (1 - last) * (1 + __builtin_cos(std::numbers::pi * detail::progress("cosine_decay", step, steps))) / 2;
}

/// A straight line from 1 to `last`, which is reached at step `steps`.
inline double linear_decay(Index step, Index steps, double last = 0) {
  return last + (1 - last) * (1 - detail::progress("linear_decay", step, steps));
}

/// gamma ^ step.
inline double exponential_decay(Index step, double gamma) {
  detail::check_at_least("exponential_decay", "step", step, 0);
  return __builtin_pow(gamma, static_cast<double>(step));
}

/// Multiplies by `gamma` once every `step_size` steps.
inline double step_decay(Index step, Index step_size, double gamma = 0.1) {
  detail::check_at_least("step_decay", "step", step, 0);
  detail::check_at_least("step_decay", "step_size", step_size, 1);
  return exponential_decay(step / step_size, gamma);
}

/// Multiplies by `gamma` at each of `milestones`.
inline double multi_step_decay(Index step, std::initializer_list<Index> milestones, double gamma = 0.1) {
  detail::check_at_least("multi_step_decay", "step", step, 0);
  Index passed = 0;
  for (const Index milestone : milestones) passed += milestone <= step ? 1 : 0;
  return exponential_decay(passed, gamma);
}

}  // namespace optim
}  // namespace weft
