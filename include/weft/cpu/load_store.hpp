#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "weft/core/element.hpp"
#include "weft/core/shape.hpp"
#include "weft/cpu/simd.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// The lane type that an element is loaded into. A bool becomes a byte that is 0 or 1.
template <class T>
using LaneOf = std::conditional_t<std::same_as<T, bool>, std::uint8_t, Compute<T>>;
/// An element's bits, as a type that a vector can hold.
template <class T>
using StoredAs = std::conditional_t<Half<T>, std::uint16_t, LaneOf<T>>;

template <class T, int N>
[[gnu::always_inline]] inline Vec<LaneOf<T>, N> decode(Native<StoredAs<T>, N> stored) {
  if constexpr (Half<T>) {
    return T::Format::template widen<Native<float, N>>(convert<std::uint32_t>(Vec<std::uint16_t, N>(stored)).raw);
  } else {
    return stored;
  }
}

template <class T, int N>
[[gnu::always_inline]] inline Native<StoredAs<T>, N> encode(Vec<LaneOf<T>, N> value) {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BF16__)
  // One instruction rounds as narrow() does, except that it takes subnormal numbers for zero.
  if constexpr (std::same_as<T, bf16> && N == 16) {
    constexpr int subnormal = 0x20;
    if (__builtin_ia32_fpclassps512_mask(value.raw, subnormal, 0xFFFF) == 0) [[likely]] {
      Native<std::uint16_t, N> rounded;
      asm("vcvtneps2bf16 {%1, %0|%0, %1}" : "=v"(rounded) : "v"(value.raw));
      return rounded;
    }
  }
#endif
  if constexpr (Half<T>) {
    return __builtin_convertvector(T::Format::template narrow<Native<std::uint32_t, N>>(value.raw),
                                   Native<std::uint16_t, N>);
  } else {
    return value.raw;
  }
}

// Masked moves use the builtins, because <immintrin.h> would add half a second to every compile. g++ and clang declare
// them with different pointer types, hence the pointer that converts to any.
struct LoosePointer {
  const void* address;
  template <class T>
  [[gnu::always_inline]] operator T*() const {
    return static_cast<T*>(const_cast<void*>(address));
  }
};

/// The first `bytes` bytes of a Raw vector, with zeros after them. Nothing beyond them is read.
template <class Raw>
[[gnu::always_inline]] inline Raw load_bytes(const void* from, Index bytes) {
#if WEFT_VECTOR_BYTES == 64
  using Bytes = Native<char, sizeof(Raw)>;
  const std::uint64_t mask = (std::uint64_t{1} << bytes) - 1;
  if constexpr (sizeof(Raw) == 64) return Raw(__builtin_ia32_loaddquqi512_mask(LoosePointer{from}, Bytes{}, mask));
  if constexpr (sizeof(Raw) == 32) return Raw(__builtin_ia32_loaddquqi256_mask(LoosePointer{from}, Bytes{}, mask));
  if constexpr (sizeof(Raw) == 16) return Raw(__builtin_ia32_loaddquqi128_mask(LoosePointer{from}, Bytes{}, mask));
#elif WEFT_VECTOR_BYTES == 32
  if constexpr (sizeof(Raw) == 32 && sizeof(Raw{}[0]) >= 4) {
    return Raw(__builtin_ia32_maskloadd256(LoosePointer{from}, (iota<std::int32_t>() < bytes / 4).raw));
  }
#endif
  Raw value{};
  __builtin_memcpy(&value, from, static_cast<std::size_t>(bytes) % sizeof(Raw));
  return value;
}

template <class Raw>
[[gnu::always_inline]] inline void store_bytes(void* to, Raw value, Index bytes) {
#if WEFT_VECTOR_BYTES == 64
  using Bytes = Native<char, sizeof(Raw)>;
  const std::uint64_t mask = (std::uint64_t{1} << bytes) - 1;
  if constexpr (sizeof(Raw) == 64) return __builtin_ia32_storedquqi512_mask(LoosePointer{to}, Bytes(value), mask);
  if constexpr (sizeof(Raw) == 32) return __builtin_ia32_storedquqi256_mask(LoosePointer{to}, Bytes(value), mask);
  if constexpr (sizeof(Raw) == 16) return __builtin_ia32_storedquqi128_mask(LoosePointer{to}, Bytes(value), mask);
#elif WEFT_VECTOR_BYTES == 32
  if constexpr (sizeof(Raw) == 32 && sizeof(Raw{}[0]) >= 4) {
    using Words = Native<std::int32_t, 8>;
    return __builtin_ia32_maskstored256(LoosePointer{to}, (iota<std::int32_t>() < bytes / 4).raw, Words(value));
  }
#endif
  __builtin_memcpy(to, &value, static_cast<std::size_t>(bytes) % sizeof(Raw));
}

/// N elements from any address, widened to their lane type.
template <class T, int N = lanes<T>>
[[gnu::always_inline]] inline Vec<LaneOf<T>, N> load(const T* from) {
  Native<StoredAs<T>, N> stored;
  __builtin_memcpy(&stored, from, sizeof stored);
  return decode<T, N>(stored);
}

/// The first `count` elements, at most N, with zeros in the other lanes. `count` is 0 or more.
template <class T, int N = lanes<T>>
[[gnu::always_inline]] inline Vec<LaneOf<T>, N> load(const T* from, Index count) {
  if (count >= N) [[likely]] {
    return load<T, N>(from);
  }
  return decode<T, N>(load_bytes<Native<StoredAs<T>, N>>(from, count * Index{sizeof(T)}));
}

template <class T, int N>
[[gnu::always_inline]] inline void store(T* to, Vec<LaneOf<T>, N> value) {
  const auto stored = encode<T, N>(value);
  __builtin_memcpy(static_cast<void*>(to), &stored, sizeof stored);
}

/// Writes the first `count` lanes, at most N.
template <class T, int N>
[[gnu::always_inline]] inline void store(T* to, Vec<LaneOf<T>, N> value, Index count) {
  if (count >= N) [[likely]] {
    return store(to, value);
  }
  store_bytes(to, encode<T, N>(value), count * Index{sizeof(T)});
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
