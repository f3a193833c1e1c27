// expect: a member is missing from WEFT_FIELDS
#include <weft/weft.hpp>
using namespace weft;

struct Net {
  Parameter<float> gain;
  int width = 1, depth = 2;
  WEFT_FIELDS(Net, gain, width);
};

int main() { zero_grad(Net{}); }
