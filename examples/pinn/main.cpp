// A physics-informed network. It solves  -(u_xx + u_yy) = 5 pi^2 sin(pi x) sin(2 pi y)  on the unit square, with u = 0
// on the edge, from the equation alone. The exact solution, sin(pi x) sin(2 pi y), only marks the result.

#include <cstdio>
#include <exception>
#include <numbers>
#include <tuple>
#include <weft/weft.hpp>

#include "common/files.hpp"
#include "common/messages.hpp"
#include "common/plot.hpp"
#include "common/progress.hpp"
#include "pinn/options.hpp"

namespace examples::pinn {
namespace {

using namespace weft;
using std::numbers::pi;

/// One number for each point.
using Field = Tensor<double>;

Field exact(const Field& x, const Field& y) { return sin(pi * x) * sin(2 * pi * y); }
Field source(const Field& x, const Field& y) { return 5 * pi * pi * exact(x, y); }

struct Solution {
  nn::Linear<double> first{2, 32}, second{32, 32}, last{32, 1};
  WEFT_FIELDS(Solution, first, second, last);

  /// The last factor is 0 on the edge, so the boundary condition holds whatever the weights are.
  Field operator()(const Field& x, const Field& y) const {
    const auto hidden = tanh(second(tanh(first(stack({x, y}, 1) * 4 - 2))));
    return flatten(last(hidden)) * (16 * x * (1 - x) * y * (1 - y));
  }
};

/// The mean square by which `u` misses the equation. Each value depends on its own point alone, so the gradient of a
/// sum holds the derivative at every point.
Field residual(const Solution& u, const Field& x, const Field& y) {
  constexpr GradOptions differentiable{.create_graph = true};
  const auto [u_x, u_y] = grad(sum(u(x, y)), std::tie(x, y), differentiable);
  const Field laplacian = grad(sum(u_x), x, differentiable) + grad(sum(u_y), y, differentiable);
  return mse_loss(-laplacian, source(x.detach(), y.detach()));
}

/// Adam finds the right valley, and L-BFGS runs down it.
Series fit(const Solution& u, Index steps) {
  const Field x = rand<double>({1024}).requires_grad_(), y = rand<double>({1024}).requires_grad_();
  const auto loss_and_gradients = [&] {
    zero_grad(u);
    const Field loss = residual(u, x, y);
    loss.backward();
    return loss.item();
  };
  optim::Adam adam(u, {.lr = 5e-3});
  optim::LBFGS lbfgs(u, {.max_iter = 2,
                         .max_eval = 25,
                         .tolerance_change = 0,
                         .history_size = 50,
                         .line_search_fn = optim::LineSearch::strong_wolfe});

  Series losses{.name = "residual", .x = {}, .y = {}};
  ProgressBar progress(0, steps);
  for (Index step = 0; step < steps; ++step) {
    const bool early = step < steps / 3;
    losses.x.push_back(static_cast<double>(step));
    losses.y.push_back(early ? loss_and_gradients() : lbfgs.step(loss_and_gradients));
    if (early) adam.step();
    progress.advance(losses.y.back());
  }
  return losses;
}

void run(const Options& options) {
  if (options.threads) set_num_threads(*options.threads);
  prepare_output_folder(options.out);
  manual_seed(options.seed);
  const Solution u;
  line_plot({"Training loss", "step", "mean square residual"}, {fit(u, options.steps)}, Scale::logarithmic)
      .save_png(options.out / "loss.png");

  const NoGrad inference;
  constexpr int side = 101;
  const auto [rows, columns] = meshgrid(linspace<double>(0, 1, side), linspace<double>(0, 1, side));
  const Field x = flatten(columns), y = flatten(rows), found = u(x, y), error = found - exact(x, y);
  heat_map({"Solution", "x", "y"}, found.to_vector(), side, {0, 1}, {0, 1}).save_png(options.out / "solution.png");
  heat_map({"Error", "x", "y"}, error.to_vector(), side, {0, 1}, {0, 1}).save_png(options.out / "error.png");
  std::printf("relative error %.2e\n", norm(error).item() / norm(exact(x, y)).item());
  say("Wrote solution.png, error.png and loss.png in ", options.out, ".");
}

}  // namespace
}  // namespace examples::pinn

int main(int argc, char** argv) try {
  const auto options = examples::pinn::parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&options)) return *status;
  examples::pinn::run(std::get<examples::pinn::Options>(options));
} catch (const std::exception& error) {
  std::fprintf(stderr, "pinn: %s\n", error.what());
  return 1;
}
