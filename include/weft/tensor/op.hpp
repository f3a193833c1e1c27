#pragma once

// All that it takes to write an op: tensors, the doorway, and the ops that the engine itself calls.
#include "weft/tensor/cast.hpp"
#include "weft/tensor/dispatch.hpp"
#include "weft/tensor/gradient_ops.hpp"
#include "weft/tensor/tensor.hpp"
#include "weft/tensor/to_layout.hpp"
#include "weft/tensor/wrapper_conversion.hpp"
