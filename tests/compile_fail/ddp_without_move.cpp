// expect: pass std::move(module)
#include <weft/weft.hpp>
using namespace weft;

int main() {
  nn::Linear<float> layer(1, 1);
  const dist::DDP ddp(layer, dist::init());
}
