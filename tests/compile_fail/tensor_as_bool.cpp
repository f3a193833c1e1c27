// expect: read_its_value_with_item
// clang: read its value with item()
#include <weft/weft.hpp>
using namespace weft;

int mistake(const Tensor<bool>& flag) { return flag ? 1 : 2; }
