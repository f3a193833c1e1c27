#pragma once

#include <algorithm>

#include "weft/nn/state_dict.hpp"

namespace fuzz {

inline bool same_tensors(const weft::StateDict& first, const weft::StateDict& second) {
  return std::equal(first.begin(), first.end(), second.begin(), second.end(), [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.dtype() == b.second.dtype() && a.second.shape() == b.second.shape() &&
           weft::detail::same_bits(weft::detail::body(a.second), weft::detail::body(b.second));
  });
}

}  // namespace fuzz
