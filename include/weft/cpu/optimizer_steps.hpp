#pragma once

#include <cstdint>

#include "weft/core/optimizer_steps.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/math/elementary.hpp"

// Runs core/optimizer_steps.hpp on SIMD vectors.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// Treats denormals as zero on this thread until the end of the scope. Moments that decay towards zero would otherwise
/// make every instruction many times slower.
class FlushDenormals {
 public:
  FlushDenormals() : previous_(read()) { write(previous_ | flush); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { write(previous_); }

 private:
#if defined(__x86_64__)
  using Control = std::uint32_t;
  static constexpr Control flush = 0x8040;  // results, and operands
  static Control read() { return __builtin_ia32_stmxcsr(); }
  static void write(Control control) { __builtin_ia32_ldmxcsr(control); }
#elif defined(__aarch64__)
  using Control = std::uint64_t;
  static constexpr Control flush = Control{1} << 24;
  static Control read() {
    Control control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
  }
  static void write(Control control) { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }
#else
  using Control = unsigned;
  static constexpr Control flush = 0;
  static Control read() { return 0; }
  static void write(Control /*control*/) {}
#endif
  Control previous_;
};

using portable::StepOperands;

template <class Step>
struct StepOnCpu : Step {
  using Portable = Step;

  template <class T, int states>
  [[gnu::noinline]] static void run_with(const StepOnCpu& step, const StepOperands& given, Index begin, Index end) {
    using C = Compute<T>;
    using V = Vec<C>;
    const StepOperands operands = given;
    T* const parameter = static_cast<T*>(operands.parameter);
    const T* const gradient = static_cast<const T*>(operands.gradient);
    const auto update = step.template in<V>();
    for (Index at = begin; at < end; at += V::size) {
      const Index count = end - at;
      V state[Step::max_states];
#pragma GCC unroll 3
      for (int k = 0; k < Step::max_states; ++k) {
        state[k] = k < states ? load(static_cast<C*>(operands.state[k]) + at, count) : V(0);
      }
      const V value = update(load(parameter + at, count), load(gradient + at, count), state, states);
#pragma GCC unroll 3
      for (int k = 0; k < Step::max_states; ++k) {
        if (k < states) store(static_cast<C*>(operands.state[k]) + at, state[k], count);
      }
      store(parameter + at, value, count);
    }
  }
};

/// A step uses all its states, or all but the last.
template <class Step, class T>
void take_step(const Step& step, const StepOperands& operands, Index begin, Index end) {
  constexpr int most = Step::max_states;
  if (operands.states() == most) return Step::template run_with<T, most>(step, operands, begin, end);
  Step::template run_with<T, most - 1>(step, operands, begin, end);
}

using AdamStep = StepOnCpu<portable::AdamStep>;
using SgdStep = StepOnCpu<portable::SgdStep>;

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
