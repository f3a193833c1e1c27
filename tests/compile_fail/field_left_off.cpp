// expect: a member is missing from WEFT_FIELDS
#include <weft/weft.hpp>
using namespace weft;

struct Net {
  nn::Linear<float> first{2, 2}, second{2, 2}, third{2, 2};
  WEFT_FIELDS(Net, first, third);
};

int main() { zero_grad(Net{}); }
