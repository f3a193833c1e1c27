#pragma once

// The build's flags choose the instruction set. Kernels live in an inline namespace named after it, so that sources
// compiled with different flags can be linked without one's vectors meeting another's code.
//
// With weft::portable, a program (WEFT_CALLS_PORTABLE) and each set of kernels (WEFT_BUILDS_PORTABLE) share one name
// instead, so that the linker can join them: see portable/prebuilt.hpp.
#if defined(WEFT_CALLS_PORTABLE)
#define WEFT_VECTOR_BYTES 16
#elif defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512VL__) && defined(__AVX512DQ__)
#define WEFT_VECTOR_BYTES 64
#elif defined(__AVX2__) && defined(__FMA__)
#define WEFT_VECTOR_BYTES 32
#else
#define WEFT_VECTOR_BYTES 16
#endif

#if defined(WEFT_CALLS_PORTABLE) || defined(WEFT_BUILDS_PORTABLE)
#define WEFT_ISA dispatched
#elif WEFT_VECTOR_BYTES == 64
#define WEFT_ISA avx512
#elif WEFT_VECTOR_BYTES == 32
#define WEFT_ISA avx2
#elif defined(__aarch64__)
#define WEFT_ISA neon
#else
#define WEFT_ISA baseline
#endif

namespace weft::detail::kernels {
// The tag keeps apart functions that only return a type from in here.
inline namespace WEFT_ISA __attribute__((abi_tag)) {}

inline namespace WEFT_ISA {

inline constexpr int vector_bytes = WEFT_VECTOR_BYTES;

#if WEFT_VECTOR_BYTES == 64 || defined(__aarch64__)
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

#if defined(WEFT_CALLS_PORTABLE)
inline constexpr bool is_dispatched = true;
#else
inline constexpr bool is_dispatched = false;
#endif

/// A template, so that it can be prebuilt like the kernels that it names.
template <class = void>
const char* instruction_set() {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BF16__)
  return "avx512_bf16";
#elif defined(__aarch64__)
  return "neon";
#else
  return vector_bytes == 64 ? "avx512" : vector_bytes == 32 ? "avx2" : "baseline";
#endif
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
