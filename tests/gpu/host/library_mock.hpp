#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "weft/core/element.hpp"
#include "weft/core/shape.hpp"

// What the stand-ins for cuBLAS and cuDNN share.
namespace weft::detail::gpu::mock {

/// A test may lower the limit, to reach the code for huge tensors, and may read the counts.
struct Libraries {
  Index max_elements = INT32_MAX;
  Index algorithm_searches = 0, convolutions = 0, pools = 0;
};
inline thread_local Libraries libraries;

/// Not a weft::Error, so that no test can take it for a proper refusal of bad input.
inline void require(bool holds, std::string_view rule) {
  if (!holds) throw std::runtime_error(concat({"a CUDA library would refuse this call: ", rule}));
}

inline double load(const void* data, DType type, Index at) {
  return visit_floating(type, [&]<class T>(T) { return static_cast<double>(static_cast<const T*>(data)[at]); });
}

inline void store(void* data, DType type, Index at, double value) {
  visit_floating(type, [&]<class T>(T) { static_cast<T*>(data)[at] = static_cast<T>(value); });
}

}  // namespace weft::detail::gpu::mock
