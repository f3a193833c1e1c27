// expect: convert_it_with_cast
#include <weft/weft.hpp>
using namespace weft;

void mistake(Tensor<float>& x, const Tensor<double>& y) { x = y; }
