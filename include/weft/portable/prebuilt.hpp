#pragma once

#include "weft/cpu/isa.hpp"

// The kernels that weft::portable compiles, once for each instruction set. In a program they are `extern template`s,
// each of which is a jump to the set that was chosen at start-up. Any other kernel is compiled into the program as
// usual, with 16-byte vectors.
//
// Each set has the same names, so a kernel's arguments must not depend on the width of a vector. And kernels that lean
// on each other's padding are listed together or not at all: those that take a MatrixView, and those of tiled norms.
#if defined(WEFT_CALLS_PORTABLE) || defined(WEFT_BUILDS_PORTABLE)

#ifndef WEFT_PREBUILT
#define WEFT_PREBUILT(...) extern template decltype(__VA_ARGS__) __VA_ARGS__;
#endif

// The set that adds the bf16 instructions has only the kernels that gain from them.
#ifdef WEFT_BUILDS_ONLY_BF16
#define WEFT_UNLESS_BF16(...)
#else
#define WEFT_UNLESS_BF16(...) __VA_ARGS__
#endif

// clang-format off
#define WEFT_EACH_FLOAT(LIST, ...) \
  LIST(bf16 __VA_OPT__(,) __VA_ARGS__) \
  WEFT_UNLESS_BF16(LIST(f32 __VA_OPT__(,) __VA_ARGS__) LIST(f64 __VA_OPT__(,) __VA_ARGS__) \
                   LIST(f16 __VA_OPT__(,) __VA_ARGS__))

// clang-format on

#endif
