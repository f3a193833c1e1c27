// expect: parameters that traversal cannot see
#include <weft/weft.hpp>
using namespace weft;

struct Inner {
  Parameter<float> gain;
};
struct Net {
  Inner inner;
  WEFT_FIELDS(Net, inner);
};

int main() { zero_grad(Net{}); }
