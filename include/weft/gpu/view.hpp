#pragma once

#include "weft/core/device_memory.hpp"
#include "weft/core/element.hpp"
#include "weft/core/layout.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail::gpu {

/// A tensor as the table's functions see it. A default one stands for an operand that is left out.
struct View {
  /// The element at index 0, 0..., on `device`.
  void* data = nullptr;
  DType dtype = DType::f32;
  Device device;
  LayoutKind layout = LayoutKind::contiguous;
  bool defined = false;
  Shape shape;
  Strides strides;
};

}  // namespace weft::detail::gpu
