// expect: both sides of the pattern must have the same names
#include "weft/weft.hpp"

auto mistake() { return weft::rearrange<"a b -> b c">(weft::ones({2, 2})); }
