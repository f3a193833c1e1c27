#pragma once

#include <cstdint>

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/math/elementary.hpp"

// A parameter, its gradient and its state lie alike in memory, so a step is one pass whatever the layout.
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

/// The parameter and its gradient hold Ts, and the state Compute<T>s. State that is not in use is null.
struct StepOperands {
  void* parameter;
  const void* gradient;
  void* state[3];
};

struct AdamStep {
  /// Weight decay, as a factor on the parameter or as a term of the gradient.
  double shrink, penalty;
  double beta1, beta2, eps;
  /// Both include the corrections for moments that started at zero.
  double step_size, root_scale;

  template <class T>
  [[gnu::noinline]] static void run(const AdamStep& step, const StepOperands& operands, Index begin, Index end) {
    using C = Compute<T>;
    using V = Vec<C>;
    T* const parameter = static_cast<T*>(operands.parameter);
    const T* const gradient = static_cast<const T*>(operands.gradient);
    C* const mean = static_cast<C*>(operands.state[0]);
    C* const square = static_cast<C*>(operands.state[1]);
    C* const peak = static_cast<C*>(operands.state[2]);
    const V shrink = step.shrink, penalty = step.penalty, eps = step.eps;
    const V beta1 = step.beta1, gain1 = 1 - step.beta1, beta2 = step.beta2, gain2 = 1 - step.beta2;
    const V step_size = step.step_size, root_scale = step.root_scale;
    const bool penalised = step.penalty != 0;
    for (Index at = begin; at < end; at += V::size) {
      const Index count = end - at;
      const V p = load(parameter + at, count);
      V g = load(gradient + at, count), m = load(mean + at, count), v = load(square + at, count);
      if (penalised) g = fma(penalty, p, g);
      m = fma(gain1, g, beta1 * m);
      v = fma(gain2 * g, g, beta2 * v);
      store(mean + at, m, count);
      store(square + at, v, count);
      if (peak != nullptr) {
        v = max(load(peak + at, count), v);
        store(peak + at, v, count);
      }
      store(parameter + at, p * shrink - step_size * m / fma(sqrt(v), root_scale, eps), count);
    }
  }
};

struct SgdStep {
  double lr, penalty, momentum;
  /// The share of the gradient that enters the momentum buffer.
  double gain;
  bool nesterov;

  template <class T>
  [[gnu::noinline]] static void run(const SgdStep& step, const StepOperands& operands, Index begin, Index end) {
    using V = Vec<Compute<T>>;
    T* const parameter = static_cast<T*>(operands.parameter);
    const T* const gradient = static_cast<const T*>(operands.gradient);
    auto* const velocity = static_cast<Compute<T>*>(operands.state[0]);
    const V lr = step.lr, penalty = step.penalty, momentum = step.momentum, gain = step.gain;
    const bool penalised = step.penalty != 0, nesterov = step.nesterov;
    for (Index at = begin; at < end; at += V::size) {
      const Index count = end - at;
      const V p = load(parameter + at, count);
      V g = load(gradient + at, count);
      if (penalised) g = fma(penalty, p, g);
      if (velocity != nullptr) {
        const V v = fma(gain, g, momentum * load(velocity + at, count));
        store(velocity + at, v, count);
        g = nesterov ? fma(momentum, v, g) : v;
      }
      store(parameter + at, fma(-lr, g, p), count);
    }
  }
};

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
