// expect: the tensors hold different element types
#include <weft/weft.hpp>
using namespace weft;

auto mistake(const Tensor<bool>& mask, const Tensor<float>& x) { return exp(mask * x); }
