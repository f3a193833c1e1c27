#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <optional>
#include <thread>

#include "support/catch.hpp"
#include "weft/weft.hpp"

namespace weft::process_test {

/// Large enough for the pool to share it.
bool multiplies_right() {
  const auto x = ones({192, 192});
  return sum(matmul(x, x)).item() == 192 * 192 * 192;
}

TEST_CASE("a child that is forked while another thread multiplies can multiply too", "[fork]") {
  const int usual = get_num_threads();
  set_num_threads(3);
  std::atomic<bool> done = false;
  std::atomic<int> right = 0, wrong = 0;
  std::thread worker([&] {
    while (!done) ++(multiplies_right() ? right : wrong);
  });
  while (right + wrong == 0) std::this_thread::yield();
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      _exit(multiplies_right() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
  done = true;
  worker.join();
  set_num_threads(usual);
  CHECK(wrong == 0);
}

/// Made before weft's own state, and so destroyed after it. Catch2 has ended by then, so the exit status reports.
struct Survivor {
  std::optional<Tensor<float>> weight, loss;

  ~Survivor() {  // NOLINT(bugprone-exception-escape): that fails the test too
    if (!loss) return;
    loss->backward();
    if (multiplies_right() && sum(weight->grad()).item() == 2 * 100'000) return;
    std::fputs("Tensors that outlived main gave wrong values.\n", stderr);
    _exit(1);
  }
} survivor;

TEST_CASE("global tensors and their graph still work while the program exits") {
  const auto weight = ones({100'000}).requires_grad_();
  survivor.weight.emplace(weight);
  CHECK(survivor.loss.emplace(sum(weight * weight)).item() == 100'000);
}

}  // namespace weft::process_test
