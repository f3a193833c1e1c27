// expect: make_a_Parameter_or_write_with_copy
#include <weft/weft.hpp>
using namespace weft;

void mistake(Parameter<float>& weight, const Tensor<float>& x) { weight = x; }
