// One set of kernels, for the instruction set that the flags give.
#define WEFT_BUILDS_PORTABLE
#define WEFT_PREBUILT(...) template decltype(__VA_ARGS__) __VA_ARGS__;

#include "weft/portable/formula_list.hpp"
#include "weft/portable/kernel_list.hpp"
