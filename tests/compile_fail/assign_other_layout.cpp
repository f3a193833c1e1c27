// expect: convert_it_with_to_layout
// note: x = to_layout_of(x, y)
#include <weft/weft.hpp>
using namespace weft;

void mistake(Tensor<float>& x) { x = transpose(x, 0, 1); }
