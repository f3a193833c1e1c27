#pragma once

#include <algorithm>
#include <weft/weft.hpp>

namespace examples::moco {

using namespace weft;

struct Labelled {
  /// (count, features), each row of length 1.
  Tensor<float> features;
  Tensor<i64> labels;
};

/// The share of `tests` that get the right label from a vote of their 20 nearest neighbours among `known`, in which
/// nearer ones count for more (Wu et al., 2018).
inline double neighbour_accuracy(const Labelled& known, const Labelled& tests, Index classes) {
  constexpr Index chunk = 250;
  constexpr double temperature = 0.07;
  const Index voters = std::min<Index>(20, known.labels.size(0)), count = tests.labels.size(0);
  Index right = 0;
  for (Index first = 0; first < count; first += chunk) {
    const Slice rows{first, first + chunk};
    const auto [similarity, nearest] = topk(linear(tests.features[rows], known.features), voters);
    const auto votes =
        scatter_add(zeros({nearest.size(0), classes}), 1, known.labels[nearest], exp(similarity / temperature));
    right += sum(argmax(votes, 1) == tests.labels[rows]).item();
  }
  return static_cast<double>(right) / static_cast<double>(count);
}

}  // namespace examples::moco
