// expect: Autocast rounds to bf16 only
#include "weft/weft.hpp"

void mistake() { const weft::Autocast<weft::f16> mixed; }
