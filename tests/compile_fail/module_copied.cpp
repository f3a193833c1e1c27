// expect: deleted
// new g++ lines: 35
// note: pass a module by reference, std::move it, or clone(module)
#include <weft/weft.hpp>
using namespace weft;

int main() {
  const nn::Linear<float> layer(2, 2);
  const nn::Linear<float> copy = layer;
}
