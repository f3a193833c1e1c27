#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <limits>
#include <tuple>

#include "support/catch.hpp"
#include "weft/weft.hpp"

// Each case compares two times from the same run, so that it holds on a machine of any speed.
namespace weft::timed {

/// The least of several times, as other programs can only add to them.
double seconds_of(int attempts, const auto& action) {
  double least = std::numeric_limits<double>::infinity();
  while (attempts-- > 0) {
    const auto start = std::chrono::steady_clock::now();
    action();
    least = std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return least;
}

void check_ratio(const char* what, double ratio, double most) {
  std::printf("%s: %.2f, of at most %g\n", what, ratio, most);
  CHECK(ratio <= most);
}

TEST_CASE("a chain of a million additions takes linear time", "[chain]") {
  using X = Tensor<double>;
  const X x = ones<double>({1}).requires_grad_();
  const auto chain = [](X t, int length) {
    for (int k = 0; k < length; ++k) t = t + 1;
    return t;
  };
  const auto check_linear = [&](const char* what, const auto& run) {
    const double shorter = seconds_of(3, [&] { run(250'000); }), longer = seconds_of(3, [&] { run(1'000'000); });
    check_ratio(what, longer / shorter / 4, 2);  // 1 if it is linear, and 4 if it is quadratic
  };
  check_linear("time an op at 4 times the length, dropped", [&](int length) { chain(x, length); });
  check_linear("time an op at 4 times the length, with backward", [&](int length) { chain(x, length).backward(); });
  check_linear("time an op at 4 times the length, compiled", [&](int length) {
    compile([&](const X& t) { return chain(t, length); }, {.fullgraph = true})(x).backward();
  });
  CHECK(x.grad().item() == 12);
}

/// Threads that start later inherit this.
void keep_to_two_cores() {
#ifdef __linux__
  cpu_set_t cores;
  REQUIRE(sched_getaffinity(0, sizeof cores, &cores) == 0);
  for (int core = 0; CPU_COUNT(&cores) > 2; ++core) CPU_CLR(core, &cores);
  REQUIRE(sched_setaffinity(0, sizeof cores, &cores) == 0);
#endif
}

TEST_CASE("8 ranks of 16 threads on 2 cores take at most twice the serial time", "[ranks]") {
  constexpr int ranks = 8;
  const auto train = [](const auto& share) {
    const auto x = randn({128, 256}), weight = randn({256, 256}).requires_grad_();
    for (int step = 0; step < 100; ++step) share(grad(sum(tanh(matmul(x, weight))), weight));
  };
  keep_to_two_cores();
  set_num_threads(1);
  const double serial = seconds_of(3, [&] {
    for (int rank = 0; rank < ranks; ++rank) train([](const auto& /*gradient*/) {});
  });
  const auto together = [&](int threads) {
    set_num_threads(threads);
    return seconds_of(3, [&] {
      dist::spawn(ranks,
                  [&](const dist::Group& world) { train([&](const auto& gradient) { world.all_reduce(gradient); }); });
    });
  };
  check_ratio("time against serial, 16 threads in all", together(16) / serial, 2);
  check_ratio("time against serial, 16 threads each", together(16 * ranks) / serial, 2);
}

TEST_CASE("10,000 AdamW steps on zero gradients keep their speed, and the caller's floating-point mode",
          "[denormals]") {
  constexpr Index count = 100'000;
  const Parameter<float> weight(ones({count}));
  const auto module = std::tie(weight);
  optim::AdamW optimizer(module);
  weight.set_grad(ones({count}));
  const double usual = seconds_of(100, [&] { optimizer.step(); });

  // With gradients of all sizes, some moment is on its way through the denormals at each later step.
  optim::AdamW fading(module);
  weight.set_grad(exp(linspace<float>(-48, 0, count)));
  fading.step();
  weight.set_grad(zeros({count}));
  std::fesetround(FE_TOWARDZERO);
  double slowest = 0;
  for (int window = 0; window < 100; ++window) slowest = std::max(slowest, seconds_of(100, [&] { fading.step(); }));
  CHECK(std::fegetround() == FE_TOWARDZERO);
  std::fesetround(FE_TONEAREST);
  check_ratio("time of the slowest steps against usual ones", slowest / usual, 2);

  for (const char* name : {"0.exp_avg", "0.exp_avg_sq"}) {
    const auto moments = fading.state_dict().at(name).as<float>().to_vector();
    CHECK(std::ranges::count(moments, FP_SUBNORMAL, [](float moment) { return std::fpclassify(moment); }) == 0);
  }
  std::atomic<int> flushed = 0;
  parallel_for(100'000, 1, [&](Index begin, Index end) {
    const volatile float least = std::numeric_limits<float>::min();
    for (Index k = begin; k < end; ++k) flushed += least / 2 > 0 ? 0 : 1;
  });
  CHECK(flushed == 0);
}

}  // namespace weft::timed
