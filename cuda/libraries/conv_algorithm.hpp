#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "libraries/cudnn_descriptors.hpp"
#include "weft/core/function_ref.hpp"

// Which of the algorithms that cuDNN suggests for a convolution to run.
namespace weft::detail::gpu {

struct ConvAlgorithm {
  /// Its value in the enum of the pass.
  int number;
  ConvMath math;
  std::size_t workspace;

  bool operator==(const ConvAlgorithm&) const = default;
};

/// One entry of the chooser's list, which has the fastest first and includes those that cannot run.
struct ConvSuggestion {
  ConvAlgorithm algorithm;
  bool supported, deterministic;
};

/// An algorithm that needs more is taken only if all do.
inline constexpr std::size_t generous_workspace = std::size_t{1} << 30;

/// The chooser lists every kind of maths, whichever was asked for. `workspace_for` gives the bytes that an algorithm
/// needs with the maths that it will run with, or nothing if cuDNN refuses the two together.
inline std::optional<ConvAlgorithm> choose_algorithm(
    const std::vector<ConvSuggestion>& suggestions, ConvMath asked, bool deterministic,
    FunctionRef<std::optional<std::size_t>(const ConvAlgorithm&)> workspace_for) {
  std::optional<ConvAlgorithm> leanest;
  for (const ConvSuggestion& suggestion : suggestions) {
    ConvAlgorithm algorithm = suggestion.algorithm;
    if (!suggestion.supported || (deterministic && !suggestion.deterministic)) continue;
    if (algorithm.math == ConvMath::converting && asked != ConvMath::tensor_cores) continue;
    if (asked == ConvMath::fma) {
      if (algorithm.math == ConvMath::tensor_cores) continue;
      algorithm.math = ConvMath::fma;
    }
    const std::optional<std::size_t> bytes = workspace_for(algorithm);
    if (!bytes) continue;
    algorithm.workspace = *bytes;
    if (*bytes <= generous_workspace) return algorithm;
    if (!leanest || *bytes < leanest->workspace) leanest = algorithm;
  }
  return leanest;
}

}  // namespace weft::detail::gpu
