#pragma once

// The functions of <cmath> for Vec<float, N> and Vec<double, N>, found by argument-dependent lookup. Each is within a
// few units in the last place, and treats infinities, NaN, signed zeros and subnormals as the C library does.
#include "weft/cpu/math/elementary.hpp"
#include "weft/cpu/math/error_function.hpp"
#include "weft/cpu/math/exponential.hpp"
#include "weft/cpu/math/logarithm.hpp"
#include "weft/cpu/math/trigonometric.hpp"
