// expect: deleted
#include <weft/weft.hpp>
using namespace weft;

int main() {
  const nn::Linear<float> layer(2, 2);
  const nn::Linear<float> copy = layer;
}
