// Picks the best set of kernels that this CPU can run. The variable WEFT_KERNELS can hold it to an older one.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "weft/cpu/features.hpp"

#if defined(__x86_64__)
extern "C" {
/// A position in `names`, which the jumps from dispatch.cmake read. Until it is set, they go to the baseline.
[[gnu::visibility("hidden")]] int weft_chosen_kernels = 0;
}

namespace {

constexpr const char* names[] = {"baseline", "avx2", "avx512", "avx512_bf16"};
constexpr int newest = 3;

int newest_allowed() {
  const char* const wanted = std::getenv("WEFT_KERNELS");
  if (wanted == nullptr || *wanted == '\0') return newest;
  for (int set = 0; set <= newest; ++set) {
    if (std::strcmp(wanted, names[set]) == 0) return set;
  }
  std::fprintf(stderr, "weft: WEFT_KERNELS is '%s', expected baseline, avx2, avx512 or avx512_bf16.\n", wanted);
  std::_Exit(EXIT_FAILURE);
}

[[gnu::constructor(101)]] void choose_kernels() {
  int set = newest_allowed();
  for (const auto& feature : weft::detail::cpu_features) {
    if (feature.kernels <= set && !weft::detail::cpu_has(feature)) set = feature.kernels - 1;
  }
  weft_chosen_kernels = set;
}

}  // namespace
#endif
