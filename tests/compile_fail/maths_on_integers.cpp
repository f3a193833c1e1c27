// expect: this op needs floating elements
#include "weft/weft.hpp"

auto mistake() { return weft::exp(weft::arange(3)); }
