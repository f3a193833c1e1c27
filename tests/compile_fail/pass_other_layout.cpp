// expect: channels_last
// clang: no matching function
// note: channels_last
#include <weft/weft.hpp>
using namespace weft;

void take(const Tensor<float>& x);
void mistake(const Tensor<float, channels_last>& x) { take(x); }
