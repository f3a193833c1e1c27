// expect: List the struct's members inside it
#include <weft/weft.hpp>
using namespace weft;

struct Net {
  nn::Linear<> head{8, 2};
};

void mistake(const Net& net) {
  const optim::AdamW optimizer(net);
  zero_grad(net);
}
