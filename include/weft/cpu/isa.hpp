#pragma once

// The build's flags choose the instruction set. Kernels live in an inline namespace named after it, so that sources
// compiled with different flags can be linked without one's vectors meeting another's code.
#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512VL__) && defined(__AVX512DQ__)
#define WEFT_ISA avx512
#define WEFT_VECTOR_BYTES 64
#elif defined(__AVX2__) && defined(__FMA__)
#define WEFT_ISA avx2
#define WEFT_VECTOR_BYTES 32
#elif defined(__aarch64__)
#define WEFT_ISA neon
#define WEFT_VECTOR_BYTES 16
#else
#define WEFT_ISA baseline
#define WEFT_VECTOR_BYTES 16
#endif

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

inline constexpr int vector_bytes = WEFT_VECTOR_BYTES;

#if WEFT_VECTOR_BYTES == 64 || defined(__aarch64__)
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
