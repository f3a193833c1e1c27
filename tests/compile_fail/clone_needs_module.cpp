// expect: needs WEFT_MODULE in place of WEFT_FIELDS
// new g++ lines: 35
#include <weft/weft.hpp>
using namespace weft;

struct Net {
  Parameter<float> gain;
  WEFT_FIELDS(Net, gain);
  Net() : gain(ones({1})) {}
};

int main() { clone(Net{}); }
