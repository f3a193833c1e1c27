// expect: Make it a template whose first argument is P
#include <weft/weft.hpp>
using namespace weft;

struct Net {
  Parameter<float> gain;
  WEFT_FIELDS(Net, gain);
};

int main() { const auto wide = cast<double>(Net{}); }
