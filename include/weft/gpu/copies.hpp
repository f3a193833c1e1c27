#pragma once

#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

struct Copies {
  /// For views of one shape and element type on one GPU, at any strides, that do not overlap.
  virtual void copy(const View& to, const View& from) = 0;
  /// Sets every element to the one at `value`, which is on the host.
  virtual void fill(const View& to, const void* value) = 0;

 protected:
  ~Copies() = default;
};

}  // namespace weft::detail::gpu
