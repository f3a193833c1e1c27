// expect: size depends on this tensor
#include "../support/subclasses.hpp"
#include "weft/weft.hpp"

using Wrapped = weft::wrapper<weft::test::Pair>;

auto mistake(const weft::Tensor<float, Wrapped>& x) { return x[x > 0]; }
