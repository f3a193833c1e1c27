#include <pthread.h>

#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::load_test {
using namespace test;

template <class F>
void on_a_small_stack(F task) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::size_t{512} << 10);
  pthread_t thread{};
  const auto run = [](void* f) -> void* { return (*static_cast<F*>(f))(), nullptr; };
  REQUIRE(pthread_create(&thread, &attributes, run, &task) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST_CASE("a chain of a million ops runs backward, or is dropped, on a small stack", "[load]") {
  const bool runs = GENERATE(true, false);
  const auto x = zeros<double>({1}).requires_grad_();
  on_a_small_stack([&] {
    const auto one = ones<double>({1});
    Tensor<double> y = x;
    for (int k = 0; k < 1000000; ++k) y = y + one;
    if (runs) y.backward();
  });
  CHECK(x.has_grad() == runs);
  if (runs) CHECK(x.grad().item() == 1);
}

TEST_CASE("saved outputs, recorded gradients, tangents and hooks leak nothing", "[load]") {
  const std::size_t before = memory_stats().live_bytes;
  {
    const auto weight = ones<double>({4}).requires_grad_();
    weight.register_hook([](const auto& gradient) { return gradient * 1; });
    std::size_t early = 0;
    for (int step = 1; step <= 100000; ++step) {
      weight.zero_grad();
      const auto y = exp(weight);
      y.register_hook([captured = y.detach()](const auto& gradient) { return gradient * captured; });
      sum(y * weight).backward({.create_graph = true});
      if (step % 100 == 0) jvp([](const auto& t) { return exp(exp(t)); }, weight, weight);
      if (step == 100) early = memory_stats().live_bytes;
    }
    CHECK(memory_stats().live_bytes == early);
  }
  CHECK(memory_stats().live_bytes == before);
}

TEST_CASE("threads share weights in different modes, and no gradient is lost", "[load][threads]") {
  const auto weight = ones<double>({8}).requires_grad_();
  std::atomic<int> wrong = 0;
  const auto pass = [&](int mode) {
    const GradMode recording(mode != 0);
    const auto loss = sum(weight * weight);
    wrong += loss.requires_grad() == (mode != 0) ? 0 : 1;
    if (mode == 1) loss.backward();
    if (mode == 2) wrong += sum(grad(loss, weight, {.create_graph = true})).item() == 16 ? 0 : 1;
    if (mode == 3) wrong += jvp([](const auto& t) { return sum(t * t); }, weight, weight).second.item() == 16 ? 0 : 1;
  };
  std::vector<std::thread> threads(16);
  for (int k = 0; k < 16; ++k) {
    threads[k] = std::thread([&, k] {
      for (int round = 0; round < 1000; ++round) pass(k % 4);
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
  CHECK(values(weight.grad()) == Values(8, 4 * 1000 * 2));
}

/// Passes its operand on, and fails in backward from inside the pool if asked.
struct Fuse {
  static constexpr std::string_view name = "fuse";
  static constexpr Saves saves = Saves::nothing;
  bool blows;

  static DynTensor<double> forward(const DynTensor<double>& x) { return x; }
  void backward(InputGrads& result, const DynTensor<double>& grad) const {
    parallel_for(64, 1, [&](Index, Index end) {
      if (blows && end == 64) throw std::range_error("worker");
    });
    result.set(0, grad);
  }
};

TEST_CASE("an exception anywhere in backward reaches the caller and leaves no trace", "[load][threads]") {
  constexpr int depth = 4;
  const auto x = randn<double>({5}).requires_grad_();
  const auto step = [&](int fault) {
    Tensor<double> y = x;
    for (int k = 0; k < depth; ++k) {
      y = dispatch<Tensor<double>>(Fuse{fault == 2 * k}, exp(sin(y)) + y);
      y.register_hook([blows = fault == 2 * k + 1](const auto&) {
        if (blows) throw std::range_error("hook");
      });
    }
    x.zero_grad();
    sum(y).backward();
    return values(x.grad());
  };
  const Values clean = step(-1);
  const std::size_t live = memory_stats().live_bytes;
  for (int fault = 0; fault < 2 * depth; ++fault) {
    CHECK_THROWS_AS(step(fault), std::range_error);
    CHECK(is_grad_enabled());
    CHECK(step(-1) == clean);
    CHECK(memory_stats().live_bytes == live);
  }
}

}  // namespace weft::load_test
