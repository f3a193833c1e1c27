#pragma once

#include "weft/core/element.hpp"
#include "weft/core/layout.hpp"

// Enough to declare functions that take and give tensors, in a header of your own that stays quick to compile.
namespace weft {

template <Element T = float, LayoutPolicy Layout = contiguous>
class Tensor;
class AnyTensor;
class Device;
class Generator;

}  // namespace weft
