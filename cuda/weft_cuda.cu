// The one CUDA translation unit. Each family of the table in include/weft/gpu/ installs itself before main.

#include "families.cuh"
