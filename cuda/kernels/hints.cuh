#pragma once

// For kernels whose arrays must stay in registers, which they do only if all that touches them is inlined and unrolled.
#ifdef __CUDACC__
#define WEFT_INLINE __device__ __forceinline__
#define WEFT_OUT_OF_LINE __device__ __noinline__
#else
#define WEFT_INLINE inline
#define WEFT_OUT_OF_LINE
#endif

#ifdef __CUDA_ARCH__
#define WEFT_UNROLL _Pragma("unroll")
#define WEFT_NO_UNROLL _Pragma("unroll 1")
#else
#define WEFT_UNROLL
#define WEFT_NO_UNROLL
#endif
