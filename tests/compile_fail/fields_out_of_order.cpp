// expect: in the order of their declaration
#include <weft/weft.hpp>
using namespace weft;

struct Net {
  Parameter<float> gain, shift;
  WEFT_FIELDS(Net, shift, gain);
};

int main() { clone(Net{}); }
