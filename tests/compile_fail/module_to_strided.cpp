// expect: parameters cannot be strided views
#include <weft/weft.hpp>
using namespace weft;

int main() { const auto views = to_layout<strided>(nn::Linear<float>(1, 1)); }
