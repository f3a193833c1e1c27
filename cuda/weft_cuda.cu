// The one CUDA translation unit. Each family of the table in include/weft/gpu/ installs itself before main.

#include "families.cuh"

// Nothing calls into this unit by name, so the target weft::cuda asks the linker for this symbol to pull it in.
extern "C" void weft_cuda_unit() {}
