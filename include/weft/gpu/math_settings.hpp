#pragma once

namespace weft {

/// What cuBLAS and cuDNN may trade for speed, on all threads. The defaults are PyTorch's.
struct alignas(4) CudaMath {
  /// Whether products of floats may keep only 11 significant bits of each operand, and so use the tensor cores.
  bool tf32_matmul = false;
  bool tf32_convolution = true;
  /// Keeps convolutions to the algorithms that give the same bits on every run.
  bool deterministic_convolution = false;
};

namespace detail {
inline constinit CudaMath cuda_math_settings;
}

inline CudaMath cuda_math() {
  CudaMath settings;
  __atomic_load(&detail::cuda_math_settings, &settings, __ATOMIC_RELAXED);
  return settings;
}

/// `set_cuda_math({.tf32_convolution = false})` makes float results as exact as the CPU's.
inline void set_cuda_math(CudaMath settings) {
  __atomic_store(&detail::cuda_math_settings, &settings, __ATOMIC_RELAXED);
}

}  // namespace weft
