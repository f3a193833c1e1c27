// cuda/weft_cuda.cu for a host compiler: this folder takes the place of cuda/device/.

#include "weft_cuda.cu"  // NOLINT(bugprone-suspicious-include)
