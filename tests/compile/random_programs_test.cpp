#include <cstdlib>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::test::random_programs {
namespace {

using X = DynTensor<double>;
using Registers = std::vector<X>;

constexpr Index channels = 4, side = 3;

/// A program of ops on six registers of one shape. All its choices come from its seed and from the data.
class Program {
 public:
  Program(unsigned seed, Registers& registers) : choices_(seed), registers_(registers) {}

  void run(int length) {
    for (int k = 0; k < length; ++k) {
      try {
        step();
      } catch (const Error& refusal) {  // such as a write to a tensor that requires grad
        log += refusal.what();
      }
    }
  }

  std::string log;

 private:
  Index below(Index limit) { return static_cast<Index>(choices_() % static_cast<unsigned>(limit)); }
  X& any() { return registers_[below(static_cast<Index>(registers_.size()))]; }

  void step() {
    const X a = any(), b = any();
    const double scalar = static_cast<double>(below(5)) / 2 - 1;
    const Index kind = below(30);
    if (kind < 20) {
      const X result = value(kind, a, b, scalar);
      any() = result;
    } else {
      effect(kind, a, b, scalar);
    }
  }

  X value(Index kind, const X& a, const X& b, double scalar) {
    const auto like_a = [&](const auto& small) { return a * 0.5 + small; };
    switch (kind) {
      case 0:
        return a + b;
      case 1:
        return tanh(a * b);
      case 2:
        return silu(a) - b * scalar;
      case 3:
        return sin(a + b) * sin(a + b);
      case 4:
        return to_layout<channels_last>(a);
      case 5:
        return to_layout<contiguous>(to_layout<channels_last>(a));
      case 6:
        return transpose(a, 2, 3);
      case 7:
        return dropout(a, 0.25);
      case 8:
        return like_a(mean(sin(b), {below(4)}, true));
      case 9: {
        const X terms = tanh(a) * b, average = mean(terms, {0, 2, 3}, true);
        return scalar > 0 ? X(sin(cos(terms) * 2) + average) : X(like_a(average));
      }
      case 10:
        return tanh(matmul(a, b) + a);
      case 11:
        return where(a > b, a, b * scalar);
      case 12:
        return a.detach();
      case 13:
        return silu(group_norm(a, 2) * (mean(b, {2, 3}, true) + 1) + mean(a, {0, 2, 3}, true));
      case 14:
        return tanh(conv2d(a, cat({b, a}, 0), {.padding = 1}) + b);
      case 15:
        return clone(a);
      case 16:
        return cat({slice(a, 1, 0, 1), slice(b, 1, 1)}, 1);
      case 17:
        return sum(a).item() > 0.123 ? X(a * 0.5) : X(b + 0.5);
      case 18:
        return checkpoint([](const X& x) { return sin(dropout(x, 0.25)) * x; }, a);
      default:
        return like_a(randn<double>({channels, 1, 1}));
    }
  }

  void effect(Index kind, const X& a, const X& b, double scalar) {
    if (kind == 20 || kind == 21) {
      const X view = select(a, below(4), 1);
      view.mul_(scalar);
    } else if (kind == 22) {
      slice(a, 1, 0, 2).copy_(slice(b.detach(), 1, 1, 3));
    } else if (kind == 23) {
      a += b.detach() * 0.25;
    } else if (kind == 24) {
      select(a, 0, 0).fill_(scalar);
    } else if (kind == 25) {
      if (a.requires_grad()) a.register_hook([scalar](const X& gradient) { return gradient * (1 + scalar / 4); });
    } else if (kind == 26) {
      const auto first = to_layout<contiguous>(a.detach() + 1), second = to_layout<contiguous>(b.detach() * 2);
      const X earlier = first - second;
      swap_tensors(first, second);
      any() = earlier + first;
    } else if (kind == 27) {
      if (below(8) == 0) throw std::runtime_error("the program gave up");
    } else {
      const NoGrad constant;
      const X result = sin(a) + b;
      any() = result;
    }
  }

  std::minstd_rand choices_;
  Registers& registers_;
};

struct Outcome {
  std::string log;
  std::vector<Values> tensors;
  Generator generator;
};

Outcome outcome_of(unsigned seed, const auto& caller) {
  manual_seed(seed);
  Registers inputs;
  for (int k = 0; k < 6; ++k) inputs.push_back(randn<double>({2, channels, side, side}).requires_grad_(k % 2 == 0));
  Registers registers = inputs;
  Program program(seed + 1, registers);
  Outcome outcome;
  try {
    caller(program);
  } catch (const std::runtime_error& error) {
    outcome.log = error.what();
  }
  outcome.log += program.log;
  outcome.generator = default_generator();
  for (const X& x : registers) outcome.tensors.push_back(values(x));
  const auto loss = sum(registers[0] * registers[1]) + sum(sin(registers[2])) + sum(inputs[0]);
  if (seed % 2 == 0) registers.clear();
  if (error_of([&] { loss.backward(); }) != "no error") {
    outcome.log += "backward was refused";
    return outcome;
  }
  for (const X& x : inputs) outcome.tensors.push_back(values(x.has_grad() ? x.grad() : x));
  return outcome;
}

TEST_CASE("random programs give the same values, gradients, errors and generator state when compiled") {
  const char* const asked = std::getenv("WEFT_RANDOM_PROGRAMS");
  const unsigned count = asked != nullptr ? static_cast<unsigned>(std::stoul(asked)) : 2'000;
  const auto plain = [](Program& program) { program.run(50); };
  const auto compiled = compile(plain);
  const std::size_t live_before = memory_stats().live_bytes;
  unsigned with_gradients = 0;
  for (unsigned seed = 0; seed < count; ++seed) {
    INFO("seed " << seed);
    const Outcome want = outcome_of(seed, plain), got = outcome_of(seed, compiled);
    REQUIRE(got.log == want.log);
    REQUIRE(got.generator == want.generator);
    REQUIRE(got.tensors.size() == want.tensors.size());
    for (std::size_t k = 0; k < want.tensors.size(); ++k) REQUIRE(near(got.tensors[k], want.tensors[k], 1e-7));
    with_gradients += want.tensors.size() > 6 ? 1 : 0;
  }
  CHECK(with_gradients > count / 4);
  CHECK(memory_stats().live_bytes == live_before);
}

}  // namespace
}  // namespace weft::test::random_programs
