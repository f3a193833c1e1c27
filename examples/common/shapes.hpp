#pragma once

#include "common/dataset.hpp"

namespace examples {

/// 28 x 28 pictures of ten kinds of shape, which vary in place, size and brightness.
Split draw_shapes(int count, unsigned seed);

}  // namespace examples
