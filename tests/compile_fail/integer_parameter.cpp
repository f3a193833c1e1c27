// expect: a Parameter holds floating elements
#include <weft/weft.hpp>
using namespace weft;

int main() { const Parameter<i64> count; }
