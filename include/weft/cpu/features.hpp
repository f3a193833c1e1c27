#pragma once

#include "weft/core/allocator.hpp"

// What an x86-64 CPU can run, and the check that it can run this source. All here is static, since it depends on the
// source's flags, and is compiled for the oldest CPU whatever those are.
#if defined(__x86_64__)

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#define WEFT_FOR_ANY_CPU gnu::target("no-avx,no-bmi,no-bmi2,no-lzcnt")
#define WEFT_TEXT_OF(macro) #macro
#define WEFT_IS_ON(macro) (WEFT_TEXT_OF(macro)[0] == '1')

namespace weft::detail {

struct CpuFeature {
  const char* name;
  /// Which of the words that `cpuid` gives has its bit.
  enum Word : unsigned char { leaf_1_ecx, leaf_7_ebx, leaf_7_ecx, leaf_7_edx, leaf_7_1_eax, extended_ecx } word;
  int bit;
  /// The registers that the system must save for it, as bits of XCR0.
  enum Registers : unsigned char { any = 0, ymm = 0x06, zmm = 0xE6 } registers;
  /// The first set of portable kernels that needs it: 1 for avx2, 2 for avx512, 3 for avx512_bf16, and 4 for none.
  int kernels;
  bool is_used_here;
};

constexpr CpuFeature cpu_features[] = {
    {"SSE4.2", CpuFeature::leaf_1_ecx, 20, CpuFeature::any, 1, WEFT_IS_ON(__SSE4_2__)},
    {"AVX", CpuFeature::leaf_1_ecx, 28, CpuFeature::ymm, 1, WEFT_IS_ON(__AVX__)},
    {"AVX2", CpuFeature::leaf_7_ebx, 5, CpuFeature::ymm, 1, WEFT_IS_ON(__AVX2__)},
    {"FMA", CpuFeature::leaf_1_ecx, 12, CpuFeature::ymm, 1, WEFT_IS_ON(__FMA__)},
    {"F16C", CpuFeature::leaf_1_ecx, 29, CpuFeature::ymm, 1, WEFT_IS_ON(__F16C__)},
    {"BMI", CpuFeature::leaf_7_ebx, 3, CpuFeature::any, 1, WEFT_IS_ON(__BMI__)},
    {"BMI2", CpuFeature::leaf_7_ebx, 8, CpuFeature::any, 1, WEFT_IS_ON(__BMI2__)},
    {"LZCNT", CpuFeature::extended_ecx, 5, CpuFeature::any, 1, WEFT_IS_ON(__LZCNT__)},
    {"MOVBE", CpuFeature::leaf_1_ecx, 22, CpuFeature::any, 1, WEFT_IS_ON(__MOVBE__)},
    {"AVX512F", CpuFeature::leaf_7_ebx, 16, CpuFeature::zmm, 2, WEFT_IS_ON(__AVX512F__)},
    {"AVX512BW", CpuFeature::leaf_7_ebx, 30, CpuFeature::zmm, 2, WEFT_IS_ON(__AVX512BW__)},
    {"AVX512CD", CpuFeature::leaf_7_ebx, 28, CpuFeature::zmm, 2, WEFT_IS_ON(__AVX512CD__)},
    {"AVX512DQ", CpuFeature::leaf_7_ebx, 17, CpuFeature::zmm, 2, WEFT_IS_ON(__AVX512DQ__)},
    {"AVX512VL", CpuFeature::leaf_7_ebx, 31, CpuFeature::zmm, 2, WEFT_IS_ON(__AVX512VL__)},
    {"AVX512BF16", CpuFeature::leaf_7_1_eax, 5, CpuFeature::zmm, 3, WEFT_IS_ON(__AVX512BF16__)},
    {"AVX512VBMI", CpuFeature::leaf_7_ecx, 1, CpuFeature::zmm, 4, WEFT_IS_ON(__AVX512VBMI__)},
    {"AVX512VBMI2", CpuFeature::leaf_7_ecx, 6, CpuFeature::zmm, 4, WEFT_IS_ON(__AVX512VBMI2__)},
    {"AVX512VNNI", CpuFeature::leaf_7_ecx, 11, CpuFeature::zmm, 4, WEFT_IS_ON(__AVX512VNNI__)},
    {"AVX512FP16", CpuFeature::leaf_7_edx, 23, CpuFeature::zmm, 4, WEFT_IS_ON(__AVX512FP16__)},
};

/// Asked once for all sources, since in a virtual machine each question takes tens of microseconds.
struct CpuAnswers {
  bool known;
  unsigned words[6], saved_registers;
};
inline constinit CpuAnswers cpu_answers = {};

/// Leaves eax, ebx, ecx and edx in `out`.
[[WEFT_FOR_ANY_CPU]] static inline void ask_cpu(unsigned leaf, unsigned subleaf, unsigned (&out)[4]) {
  asm volatile("cpuid" : "=a"(out[0]), "=b"(out[1]), "=c"(out[2]), "=d"(out[3]) : "a"(leaf), "c"(subleaf));
}

/// For use at start-up, while there is one thread. The compiler's own test knows no CPUs but Intel's and AMD's.
[[WEFT_FOR_ANY_CPU]] static inline bool cpu_has(const CpuFeature& feature) {
  CpuAnswers& cpu = cpu_answers;
  if (!cpu.known) {
    unsigned out[4];
    ask_cpu(0x80000001, 0, out);
    cpu.words[CpuFeature::extended_ecx] = out[2];
    ask_cpu(1, 0, out);
    cpu.words[CpuFeature::leaf_1_ecx] = out[2];
    if ((out[2] >> 27 & 1) != 0) asm volatile("xgetbv" : "=a"(cpu.saved_registers) : "c"(0) : "edx");
    ask_cpu(0, 0, out);
    if (out[0] >= 7) {
      ask_cpu(7, 0, out);
      cpu.words[CpuFeature::leaf_7_ebx] = out[1];
      cpu.words[CpuFeature::leaf_7_ecx] = out[2];
      cpu.words[CpuFeature::leaf_7_edx] = out[3];
      if (out[0] >= 1) ask_cpu(7, 1, out);
      cpu.words[CpuFeature::leaf_7_1_eax] = out[0];
    }
    cpu.known = true;
  }
  return (cpu.words[feature.word] >> feature.bit & 1) != 0 &&
         (cpu.saved_registers & feature.registers) == feature.registers;
}

// Other systems may turn registers on only when they are first used.
#if defined(__linux__) && defined(__SSE4_2__) && !defined(WEFT_NO_CPU_CHECK)
[[WEFT_FOR_ANY_CPU]] static inline void say_at_once(const char* text) {
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, text, std::strlen(text));
}

/// Also a signal's handler. It cannot throw, as the code that would catch may not run here either.
[[noreturn, WEFT_FOR_ANY_CPU]] static inline void refuse_cpu(int /*signal*/) {
  const char* lead = "weft: this program was compiled for a newer CPU. This one lacks ";
  for (const CpuFeature& feature : cpu_features) {
    if (!feature.is_used_here || cpu_has(feature)) continue;
    say_at_once(lead);
    say_at_once(feature.name);
    lead = ", ";
  }
  say_at_once(".\nCompile it on this machine, or without -march and linked to weft::portable.\n");
  std::_Exit(EXIT_FAILURE);
}

/// The refusal waits for the first tensor, or the first instruction that the CPU lacks, because a program may have a
/// CPU test of its own that keeps it out of this source.
[[gnu::constructor(101), WEFT_FOR_ANY_CPU]] static void check_cpu() {
  bool lacks = false;
  for (const CpuFeature& feature : cpu_features) lacks |= feature.is_used_here && !cpu_has(feature);
  if (!lacks) return;
  cpu_refusal = refuse_cpu;
  struct sigaction present;
  if (::sigaction(SIGILL, nullptr, &present) == 0 && present.sa_handler == SIG_DFL) std::signal(SIGILL, refuse_cpu);
}
#endif

}  // namespace weft::detail

#undef WEFT_FOR_ANY_CPU
#undef WEFT_TEXT_OF
#undef WEFT_IS_ON

#endif
