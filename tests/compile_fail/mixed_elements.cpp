// expect: the tensors hold different element types
#include "weft/weft.hpp"

auto mistake() { return weft::ones({2}) + weft::ones<double>({2}); }
