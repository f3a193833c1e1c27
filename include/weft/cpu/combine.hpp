#pragma once

#include <cstddef>
#include <type_traits>

#include "weft/core/collective.hpp"
#include "weft/cpu/load_store.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

template <class T, class V>
[[gnu::always_inline]] inline V combined(dist::Reduce op, V a, V b) {
  if constexpr (std::same_as<T, bool>) {
    return op == dist::Reduce::sum || op == dist::Reduce::max ? a | b : a & b;
  } else {
    if (op == dist::Reduce::min) return where(a != a, a, min(a, b));
    if (op == dist::Reduce::max) return where(a != a, a, max(a, b));
    if constexpr (Integer<T>) {
      // Unsigned, so that overflow wraps around.
      const auto x = reinterpret<std::make_unsigned_t<T>>(a), y = reinterpret<std::make_unsigned_t<T>>(b);
      return reinterpret<T>(op == dist::Reduce::product ? x * y : x + y);
    } else {
      return op == dist::Reduce::product ? a * b : a + b;
    }
  }
}

/// out[k] = parts[0][k] op parts[1][k] op ..., from the left, rounded to T once. `out` may be one of the parts.
template <class T>
void combine_parts(dist::Reduce op, T* out, const std::byte* const* parts, int part_count, Index count) {
  for (Index at = 0; at < count; at += lanes<T>) {
    auto total = load(reinterpret_cast<const T*>(parts[0]) + at, count - at);
    for (int part = 1; part < part_count; ++part) {
      total = combined<T>(op, total, load(reinterpret_cast<const T*>(parts[part]) + at, count - at));
    }
    if constexpr (Floating<T>) {
      if (op == dist::Reduce::avg) total = total / part_count;
    }
    store(out + at, total, count - at);
  }
}

/// The same for any type. It is a template so that only programs with a group compile it.
template <class Byte = std::byte>
void combine(dist::Reduce op, DType dtype, Byte* out, const Byte* const* parts, int part_count, Index count) {
  visit_element(dtype, [&]<class T>(T) { combine_parts(op, reinterpret_cast<T*>(out), parts, part_count, count); });
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
