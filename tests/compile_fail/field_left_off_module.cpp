// expect: a member is missing from WEFT_FIELDS or WEFT_MODULE
#include <weft/weft.hpp>
using namespace weft;

struct Net {
  Parameter<float> gain, shift;
  WEFT_MODULE(Net, gain);
  Net() : gain(ones({1})), shift(zeros({1})) {}
};

int main() { zero_grad(Net{}); }
