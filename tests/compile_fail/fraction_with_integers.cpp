// expect: a floating number cannot be combined with an integer tensor
#include "weft/weft.hpp"

auto mistake() { return weft::arange(3) * 0.5; }
