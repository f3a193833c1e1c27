#pragma once

// The maths functions of each element. All keep their operand's shape and layout.
#include "weft/ops/exponential.hpp"
#include "weft/ops/interval.hpp"
#include "weft/ops/power.hpp"
#include "weft/ops/rounding.hpp"
#include "weft/ops/trigonometric.hpp"
