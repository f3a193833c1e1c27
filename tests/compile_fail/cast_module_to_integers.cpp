// expect: a module can only be cast to a floating type
#include <weft/weft.hpp>
using namespace weft;

int main() { const auto whole = cast<i64>(nn::Linear<float>(1, 1)); }
