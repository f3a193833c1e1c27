// expect: Autocast rounds to bf16 or f16 only
#include "weft/weft.hpp"

void mistake() { const weft::Autocast<double> mixed; }
