#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/cpu/dense_vector.hpp"
#include "weft/optim/flat_parameters.hpp"
#include "weft/optim/line_search.hpp"
#include "weft/optim/optimizer.hpp"
#include "weft/tensor/gpu_norm.hpp"

namespace weft {
namespace optim {

enum class LineSearch : std::uint8_t { none, strong_wolfe };

struct LBFGSOptions {
  double lr = 1;
  /// Iterations in one step.
  Index max_iter = 20;
  /// Calls of the closure after which a step ends; 0 means max_iter * 5 / 4.
  Index max_eval = 0;
  /// A step ends early once no element of the gradient is larger than this,
  double tolerance_grad = 1e-7;
  /// or the loss or the parameters change by less than this.
  double tolerance_change = 1e-9;
  /// Each entry takes 16 bytes for each element of the parameters.
  Index history_size = 100;
  LineSearch line_search_fn = LineSearch::none;
};

}  // namespace optim

namespace detail {

/// A `Vector` is never written to once made, so a copy of the state costs only handles. Each decision needs a number
/// from those vectors, for which the host waits if they are on a GPU.
template <class Vector = Tensor<double>>
class Lbfgs {
 public:
  using Options = optim::LBFGSOptions;

  template <class M>
  requires(!std::derived_from<M, Lbfgs>) explicit Lbfgs(const M& module, const Options& options = {})
      : options_(options) {
    check_options();
    for (const auto& item : named_parameters(module)) parameters_.add(identity_of(item.tensor));
    if (parameters_.empty()) fail_without_parameters(name);
  }

  /// `closure()` drops the gradients, computes the loss, runs backward and returns the loss. It is called many times.
  /// The result is its first loss. If it throws, the parameters and the optimizer are left as they were.
  template <class Closure>
  double step(Closure&& closure) {
    return run([&] {
      const GradMode recording(true);
      const auto loss = closure();
      if constexpr (TensorLike<decltype(loss)>) {
        return static_cast<double>(loss.item());
      } else {
        return static_cast<double>(loss);
      }
    });
  }

  void zero_grad() const { parameters_.zero_grad(); }

  Options& options() { return options_; }

  StateDict state_dict() const {
    StateDict state;
    state.emplace("lbfgs.version", scalar_tensor<i64>(version));
    const i64 iterations = state_fits() ? state_.iterations : 0;
    state.emplace("iterations", scalar_tensor<i64>(iterations));
    if (iterations == 0) return state;
    state.emplace("last_move", state_.move);
    state.emplace("last_gradient", state_.gradient);
    state.emplace("history_length", scalar_tensor<i64>(static_cast<i64>(state_.history.size())));
    for (std::size_t k = 0; k < state_.history.size(); ++k) {
      state.emplace(concat({"history.", k, ".move"}), state_.history[k].move);
      state.emplace(concat({"history.", k, ".gradient_change"}), state_.history[k].change);
    }
    return state;
  }

  /// If it throws, nothing has changed.
  void load_state_dict(const StateDict& stored) {
    StateReader<> reader(stored, "lbfgs", version);
    const auto read = [&](const std::string& key) {
      return Vector(dense_copy(body(reader.tensor(key, DType::f64, {parameters_.size()})), LayoutKind::contiguous));
    };
    State state;
    state.iterations = reader.count("iterations");
    if (state.iterations > 0) {
      state.move = read("last_move");
      state.gradient = read("last_gradient");
      for (Index k = 0, length = reader.count("history_length"); k < length; ++k) {
        const Vector move = read(concat({"history.", k, ".move"}));
        const Vector change = read(concat({"history.", k, ".gradient_change"}));
        state.history.push_back({move, change, dot(move, change)});
      }
    }
    reader.finish();
    state_ = std::move(state);
  }

 private:
  static constexpr std::string_view name = "LBFGS";
  static constexpr i64 version = 1;

  /// A move of the parameters, the change in the gradient that came with it, and their dot product.
  struct Secant {
    Vector move, change;
    double curvature;
  };
  struct State {
    i64 iterations = 0;
    Vector move, gradient;
    std::vector<Secant> history;
  };

  void check_options() const {
    check_option(name, "lr", options_.lr);
    check_option(name, "tolerance_grad", options_.tolerance_grad);
    check_option(name, "tolerance_change", options_.tolerance_change);
    check_at_least(name, "max_iter", options_.max_iter, 1);
    check_at_least(name, "max_eval", options_.max_eval, 0);
    check_at_least(name, "history_size", options_.history_size, 1);
  }

  /// False once a conversion has changed the number of elements.
  bool state_fits() const { return state_.iterations > 0 && state_.gradient.numel() == parameters_.size(); }

  static State on_device(Device device, State state) {
    const auto bring = [device](Vector& x) {
      if (x.device() != device) x = Vector(placed_on(body(x), device, true));
    };
    bring(state.move);
    bring(state.gradient);
    for (Secant& secant : state.history) {
      bring(secant.move);
      bring(secant.change);
    }
    return state;
  }

  [[gnu::noinline]] double run(FunctionRef<double()> closure) {
    check_options();
    const Vector start = parameters_.gather(false);
    State state = state_fits() ? on_device(start.device(), state_) : State();
    try {
      const double loss = iterate(closure, state, start);
      state_ = std::move(state);
      return loss;
    } catch (...) {
      parameters_.scatter(start);
      throw;
    }
  }

  double iterate(FunctionRef<double()> closure, State& state, Vector position) const {
    const Index max_eval = options_.max_eval > 0 ? options_.max_eval : options_.max_iter + options_.max_iter / 4;
    const double first_loss = closure(), tolerance = options_.tolerance_change;
    LinePoint here{0, first_loss, 0, parameters_.gather(true)};
    Index evaluations = 1;
    for (Index iteration = 1; !(peak(here.gradient) <= options_.tolerance_grad); ++iteration) {
      const Vector direction = next_direction(state, here.gradient);
      const auto evaluate = [&](double step) {
        parameters_.scatter(combine(1, position, step, direction));
        ++evaluations;
        LinePoint point{step, closure(), 0, parameters_.gather(true)};
        point.slope = dot(point.gradient, direction);
        return point;
      };
      // The first direction knows nothing of the problem's scale.
      const double caution = state.iterations > 1 ? 1 : 1 / total_size(direction);
      const LinePoint start{0, here.loss, dot(here.gradient, direction), here.gradient};
      here.step = options_.lr * __builtin_fmin(caution, 1);
      const bool descends = !(start.slope > -tolerance), last = iteration >= options_.max_iter;
      const bool searching = options_.line_search_fn == optim::LineSearch::strong_wolfe;
      if (descends && searching) {
        here = WolfeSearch(evaluate, start, max_eval - evaluations, 1e-9 / peak(direction)).run(here.step);
      } else if (descends && !last) {
        here = evaluate(here.step);
      }
      state.move = combine(here.step, direction, 0, direction);
      if (!descends) break;
      position = combine(1, position, here.step, direction);
      parameters_.scatter(position);
      const bool settled = peak(state.move) <= tolerance || __builtin_fabs(here.loss - start.loss) < tolerance;
      if (last || settled || evaluations >= max_eval) break;
    }
    return first_loss;
  }

  /// Learns from the last move, and then multiplies -gradient by the estimate of the inverse Hessian.
  Vector next_direction(State& state, const Vector& gradient) const {
    std::vector<Secant>& history = state.history;
    if (state.iterations++ > 0) {
      const Vector change = combine(1, gradient, -1, state.gradient);
      const double curvature = dot(state.move, change);
      if (curvature > 1e-10) history.push_back({state.move, change, curvature});
      while (static_cast<Index>(history.size()) > options_.history_size) history.erase(history.begin());
    }
    state.gradient = gradient;
    Vector direction = combine(-1, gradient, 0, gradient);
    if (history.empty()) return direction;
    const Array<double> shares(static_cast<Index>(history.size()));
    for (Index k = shares.size() - 1; k >= 0; --k) {
      shares[k] = dot(history[k].move, direction) / history[k].curvature;
      direction = combine(1, direction, -shares[k], history[k].change);
    }
    const Secant& newest = history.back();
    direction = combine(newest.curvature / dot(newest.change, newest.change), direction, 0, direction);
    for (Index k = 0; k < shares.size(); ++k) {
      const double share = dot(history[k].change, direction) / history[k].curvature;
      direction = combine(1, direction, shares[k] - share, history[k].move);
    }
    return direction;
  }

  [[gnu::noinline]] static double dot(const Vector& a, const Vector& b) {
    if (!a.device().is_cuda()) return kernels::dense_dot(a.data(), b.data(), a.numel());
    check_same_device(name, body(a), body(b));
    const Ref<Body> result = allocate(DType::f64, {}, LayoutKind::contiguous, a.device());
    gpu::table<gpu::Optimizers>().dot(gpu_view(a), gpu_view(b), gpu_view(*result));
    return read_double(*result);
  }
  [[gnu::noinline]] static double peak(const Vector& x) {
    if (x.device().is_cuda()) return read_double(*norm_on_gpu(body(x), __builtin_inf()));
    return kernels::dense_peak(x.data(), x.numel());
  }
  /// The sum of the elements' sizes.
  static double total_size(const Vector& x) {
    if (x.device().is_cuda()) return read_double(*norm_on_gpu(body(x), 1));
    return kernels::dense_power_sum(x.data(), x.numel(), 1);
  }

  /// a x + b y.
  [[gnu::noinline]] static Vector combine(double a, const Vector& x, double b, const Vector& y) {
    return Vector(map<double>(
        LayoutKind::contiguous, [a, b](auto u, auto v) { return u * a + v * b; }, x, y));
  }

  Options options_;
  FlatParameters<Vector> parameters_{name};
  State state_;
};

}  // namespace detail

namespace optim {

/// A quasi-Newton method for small, deterministic problems: `optimizer.step([&] { ...; return loss; });`
using LBFGS = detail::Lbfgs<>;

}  // namespace optim
}  // namespace weft
