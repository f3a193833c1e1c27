#pragma once

namespace weft {

/// What the CPU's kernels may trade for speed, on all threads.
struct CpuMath {
  /// Whether convolutions of floats may use Winograd's method, which for 3 x 3 needs a quarter of the products. Its
  /// error is a few times larger, and an infinity or NaN spoils whole patches of outputs.
  bool winograd = true;
};

namespace detail {
inline constinit CpuMath cpu_math_settings;
}

inline CpuMath cpu_math() {
  CpuMath settings;
  __atomic_load(&detail::cpu_math_settings, &settings, __ATOMIC_RELAXED);
  return settings;
}

/// `set_cpu_math({.winograd = false})` makes every convolution a plain sum of products.
inline void set_cpu_math(CpuMath settings) { __atomic_store(&detail::cpu_math_settings, &settings, __ATOMIC_RELAXED); }

}  // namespace weft
