#pragma once

// What weft needs of the compiler's flags and include path. An #error alone would be followed by thousands more, so
// each is followed by a missing header, which ends the compilation.

#if __cplusplus <= 201703L
#error "weft needs C++20. Compile with -std=c++20."
#include <stop_compiling>
#elif !__has_include(<boost/hana/accessors.hpp>)
#error "weft needs the headers of Boost. Install them (Debian calls them libboost-dev), or give their folder with -I."
#include <stop_compiling>
#endif

// Not an error, even under -Werror, since a program may use only ops that survive these flags. Each compiler has one
// way to say so from a system header.
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__
#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpedantic"
#pragma clang diagnostic warning "-W#warnings"
#warning "weft's exp, tanh, softmax and more give WRONG VALUES under -ffast-math and -Ofast. Add -fno-fast-math."
#pragma clang diagnostic pop
#else
#pragma message "weft's exp, tanh, softmax and more give WRONG VALUES under -ffast-math and -Ofast. Add -fno-fast-math."
#endif
#endif
