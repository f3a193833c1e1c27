#include <cmath>

#include "gpu/against_cpu.hpp"
#include "support/catch.hpp"
#include "weft/gpu/devices.hpp"
#include "weft/ops/binary_cross_entropy.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/cross_entropy.hpp"
#include "weft/tensor/grad.hpp"

namespace weft::test::gpu_losses {

TEST_CASE("cross-entropy on a GPU matches the CPU with ignored targets and weights, and never waits", "[gpu]") {
  manual_seed(1);
  for (const Index classes : {7, 2311}) {
    for (const bool weighted : {false, true}) {
      CAPTURE(classes, weighted);
      const auto targets = randint(classes, {13});
      select(targets, 0, 4).fill_(-100);
      const auto step = [&](const auto& logits, const auto& target, const auto& weight) {
        const auto waits = gpu_waits();
        const auto leaf = logits.detach().requires_grad_();
        const auto loss = cross_entropy(leaf, target, {.weight = weighted ? weight : Tensor<float>()});
        const auto gradient = grad(loss, leaf);
        CHECK(gpu_waits() == waits);
        return all_values(loss, gradient);
      };
      CHECK(gpu_error(step, randn({13, classes}), targets, rand({classes})) < 1e-6);
    }
  }
  CHECK(std::isnan(cross_entropy(to_gpu(ones({2, 3})), to_gpu(full<i64>({2}, -100))).item()));
}

TEST_CASE("a GPU reports a bad target or probability at the next synchronisation", "[gpu]") {
  for (const Index classes : {3, 300}) {
    const auto logits = to_gpu(ones({2, classes}));
    CHECK(fails_naming("cross_entropy: 'target' holds 300, expected values from 0", [&] {
      cross_entropy(logits, to_gpu(tensor<i64>({0, 300}))).item();
    }));
    CHECK(fails_naming("nll_loss: 'target' holds -1", [&] { nll_loss(logits, to_gpu(tensor<i64>({-1, 0}))).item(); }));
  }
  const auto fair = to_gpu(full({2}, 0.5)), stray = to_gpu(tensor({0.5F, NAN}));
  CHECK(fails_naming("'input' holds a value out of range", [&] { binary_cross_entropy(stray, fair).item(); }));
  CHECK(fails_naming("'target' holds a value out of range", [&] { binary_cross_entropy(fair, stray).item(); }));
  CHECK(near(values(binary_cross_entropy(fair, fair)), {std::log(2.0)}));
}

}  // namespace weft::test::gpu_losses
