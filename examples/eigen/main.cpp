#include <cstdio>
#include <exception>
#include <string_view>
#include <vector>

#include "common/messages.hpp"
#include "eigen/views.hpp"

namespace examples::eigen {
using namespace weft;

void check(bool holds, const char* claim) {
  if (!holds) fail("it is not so that ", claim, ".");
  std::printf("ok: %s\n", claim);
}

void write_both_ways() {
  Eigen::MatrixXd matrix = Eigen::MatrixXd::Zero(3, 4);
  as_tensor(matrix.block(1, 1, 2, 3)).copy_(tensor<double>({{1, 2, 3}, {4, 5, 6}}));
  check(matrix(1, 3) == 3 && matrix(2, 1) == 4 && matrix.sum() == 21, "Eigen sees what weft writes to a block");

  const Tensor<double> rows = zeros<double>({2, 3});
  as_matrix(rows).row(1) << 1, 2, 3;
  check(rows.to_vector() == std::vector<double>{0, 0, 0, 1, 2, 3}, "weft sees what Eigen writes to a row");
}

/// Least squares. The data and the weights are Eigen's, the gradient is weft's, and Eigen takes the steps.
void fit() {
  const Eigen::Vector3d truth(2, -1, 0.5);
  Eigen::MatrixXd inputs = as_matrix(randn<double>({50, 3}));
  Eigen::VectorXd targets = inputs * truth, weights = Eigen::VectorXd::Zero(3);

  const auto x = as_tensor(inputs), y = as_tensor(targets), w = as_tensor(weights).requires_grad_();
  check(x.data() == inputs.data() && w.data() == weights.data(), "the tensors lie in Eigen's memory");
  for (int step = 0; step < 200; ++step) {
    w.zero_grad();
    mse_loss(matmul(x, w), y).backward();
    if (step == 0) {
      const Eigen::VectorXd by_hand = inputs.transpose() * (inputs * weights - targets) * 2 / inputs.rows();
      check(as_matrix(w.grad()).isApprox(by_hand, 1e-12), "weft's gradient is the one that Eigen works out");
    }
    weights -= 0.3 * as_matrix(w.grad());
  }
  check(weights.isApprox(truth, 1e-9), "the fit finds the true weights");
}

}  // namespace examples::eigen

int main(int argc, char** argv) {
  if (argc > 1) {
    std::puts("Shares memory between weft and Eigen in both directions, and checks the results. It has no options.");
    return argv[1] == std::string_view("--help") || argv[1] == std::string_view("-h") ? 0 : 2;
  }
  try {
    weft::manual_seed(0);
    examples::eigen::write_both_ways();
    examples::eigen::fit();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "eigen: %s\n", error.what());
    return 1;
  }
}
