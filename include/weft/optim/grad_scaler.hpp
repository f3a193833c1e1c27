#pragma once

#include <limits>
#include <map>
#include <string_view>
#include <vector>

#include "weft/core/checks.hpp"
#include "weft/nn/module.hpp"
#include "weft/nn/state_reader.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/optim/clip.hpp"

namespace weft {
namespace optim {

struct GradScalerOptions {
  double init_scale = 65536;
  /// The scale is multiplied by this after `growth_interval` updates in a row with finite gradients,
  double growth_factor = 2;
  /// and by this after one without.
  double backoff_factor = 0.5;
  Index growth_interval = 2000;
  /// If false, nothing is scaled or skipped, so one training loop serves every precision.
  bool enabled = true;
};

}  // namespace optim

namespace detail {

/// A template so that only programs that use it compile it.
template <class Dict = StateDict>
class GradScaler {
 public:
  explicit GradScaler(const optim::GradScalerOptions& options = {})
      : options_(options), scale_(checked_scale(name, "init_scale", options.init_scale)) {
    if (!(options.growth_factor > 1)) {
      fail(name, {"'growth_factor' is ", options.growth_factor, ", expected more than 1."});
    }
    if (!(options.backoff_factor > 0 && options.backoff_factor < 1)) {
      fail(name, {"'backoff_factor' is ", options.backoff_factor, ", expected more than 0 and less than 1."});
    }
    check_at_least(name, "growth_interval", options.growth_interval, 1);
  }

  double get_scale() const { return options_.enabled ? scale_ : 1; }
  bool is_enabled() const { return options_.enabled; }

  /// `loss` times the scale. Run backward from this.
  auto scale(const TensorLike auto& loss) const { return loss * get_scale(); }

  /// Divides the gradients of `module` by the scale, for clipping or reading them before step(). Once for each
  /// update(). The host waits for a GPU here, as step() must say whether it stepped.
  template <class M>
  void unscale_(const M& module) {
    if (!options_.enabled) return;
    const auto parameters = identities(module);
    for (const Identity* parameter : parameters) {
      if (!finite_.contains(parameter)) continue;
      fail(name,
           {"some of these gradients are unscaled already, expected none or all.\nCall unscale_ at most once for a "
            "module, before step(), and update() at the end of each iteration."});
    }
    const GradientList<> gradients(module);
    gradients.scale_clamp(1 / scale_, no_limit);
    const bool finite = read_double(*gradients.norm(no_limit)) < no_limit;
    for (const Identity* parameter : parameters) finite_.emplace(parameter, finite);
  }

  /// Unscales the gradients of `module` unless that has been done, and steps `optimizer`, which was made from `module`,
  /// unless one is infinite or NaN. Returns whether it stepped.
  template <class Optimizer, class M>
  bool step(Optimizer& optimizer, const M& module) {
    bool finite = true;
    if (options_.enabled) {
      if (stepped_.contains(&optimizer)) {
        fail(name, {"step() got the same optimizer twice, expected update() in between."});
      }
      for (const Identity* parameter : identities(module)) {
        if (!finite_.contains(parameter)) unscale_(module);
        finite = finite && finite_.at(parameter);
      }
    }
    if (finite) optimizer.step();
    if (options_.enabled) stepped_.emplace(&optimizer, finite);
    return finite;
  }

  /// Ends an iteration, once every optimizer has had its step(). The scale stays a finite, normal float.
  void update() {
    if (!options_.enabled) return;
    if (finite_.empty()) fail(name, {"update() came before any gradients were checked, expected step() first."});
    bool finite = true;
    for (const auto& entry : finite_) finite = finite && entry.second;
    const bool grows = finite && ++good_updates_ >= options_.growth_interval;
    const double next = scale_ * (grows ? options_.growth_factor : finite ? 1 : options_.backoff_factor);
    if (grows || !finite) good_updates_ = 0;
    update(is_usable(next) ? next : scale_);
  }

  /// Ends an iteration with a scale of your own.
  void update(double new_scale) {
    scale_ = checked_scale(name, "new_scale", new_scale);
    finite_.clear();
    stepped_.clear();
  }

  /// What the scaler has learnt. Options are the program's, and not part of it.
  Dict state_dict() const {
    Dict state;
    state.emplace("grad_scaler.version", scalar_tensor<i64>(version));
    state.emplace("scale", scalar_tensor<f64>(scale_));
    state.emplace("growth_tracker", scalar_tensor<i64>(good_updates_));
    return state;
  }

  /// Starts a new iteration. If it throws, nothing has changed.
  void load_state_dict(const Dict& state) {
    StateReader<Dict> reader(state, "grad_scaler", version);
    const double stored = checked_scale(reader.op, "scale", reader.template number<f64>("scale"));
    const i64 good_updates = reader.count("growth_tracker");
    reader.finish();
    update(stored);
    good_updates_ = good_updates;
  }

 private:
  static constexpr std::string_view name = "GradScaler";
  static constexpr i64 version = 1;

  static bool is_usable(double scale) {
    return scale >= std::numeric_limits<float>::min() && scale <= std::numeric_limits<float>::max();
  }
  static double checked_scale(std::string_view op, std::string_view argument, double scale) {
    if (!is_usable(scale)) fail(op, {"'", argument, "' is ", scale, ", expected a positive number in float's range."});
    return static_cast<float>(scale);
  }

  template <class M>
  static std::vector<const Identity*> identities(const M& module) {
    std::vector<const Identity*> found;
    walk_parameters(
        module, [&](const Trail& /*trail*/, const auto& parameter) { found.push_back(identity_of(parameter).get()); });
    if (found.empty()) fail(name, {"the module has no parameters, expected the one that the optimizer was made from."});
    return found;
  }

  optim::GradScalerOptions options_;
  double scale_;
  i64 good_updates_ = 0;
  /// Since the last update: the parameters that were unscaled, with whether all of their module's gradients were
  /// finite,
  std::map<const Identity*, bool> finite_;
  /// and the optimizers that had their turn, with whether they stepped.
  std::map<const void*, bool> stepped_;
};

}  // namespace detail

namespace optim {

/// Keeps small gradients from underflowing in f16, by scaling the loss as far up as it will go:
/// `scaler.scale(loss).backward(); scaler.step(optimizer, model); scaler.update();`
using GradScaler = detail::GradScaler<>;

}  // namespace optim
}  // namespace weft
