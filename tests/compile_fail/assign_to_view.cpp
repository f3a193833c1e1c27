// expect: write_to_a_view_with_copy_or_fill
// note: x[0].copy_(y)
#include <weft/weft.hpp>
using namespace weft;

void mistake(const Tensor<float>& x) { x[0] = x[1]; }
