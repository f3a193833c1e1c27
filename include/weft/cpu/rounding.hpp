#pragma once

#include "weft/core/element.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail {

/// What products need to work at 16-bit precision. They reach it only through a pointer, so a program that has neither
/// Autocast nor a bf16 product compiles none of it.
struct AutocastKernels {
  DType narrow;
  /// Rounds floats to that type where they lie, in rows that are `pitch` apart.
  void (*round)(float* data, Index pitch, Index rows, Index columns);
  /// The PairKernels of the instruction set with `vector_bytes`, or null if it has no dot product of the type.
  const void* pairs;
  int vector_bytes;
};

}  // namespace weft::detail
