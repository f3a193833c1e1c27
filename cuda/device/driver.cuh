#pragma once

// What cuda/runtime/ is written on. tests/gpu/host/driver.cuh has the same calls without a GPU.
#include <cuda_runtime.h>
