// expect: must return a tensor of the element type that it was given
// new g++ lines: 65
// clang lines: 35
#include <weft/weft.hpp>
using namespace weft;

int main() {
  transform_parameters(nn::Linear<float>(1, 1), [](const auto& x) { return cast<double>(x); });
}
