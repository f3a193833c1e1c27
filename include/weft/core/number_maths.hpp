#pragma once

#include <cmath>
#include <concepts>

// The formulas in this namespace are written once for SIMD vectors, which bring their functions with them, and for the
// plain numbers of a GPU's threads, which find theirs here. They are constexpr, so that nvcc lets a kernel call them.
namespace weft::detail::portable {

using std::cos;
using std::fma;
using std::log;
using std::sin;
using std::sqrt;

template <std::floating_point T>
constexpr T where(bool condition, T a, T b) {
  return condition ? a : b;
}

}  // namespace weft::detail::portable
