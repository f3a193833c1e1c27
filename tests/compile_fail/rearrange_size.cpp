// expect: give the size of all but one part
#include "weft/weft.hpp"

auto mistake() { return weft::rearrange<"(a b) -> a b">(weft::ones({4})); }
