#pragma once

#include <concepts>
#include <cstdint>
#include <utility>

#include "weft/cpu/load_store.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// Narrower stores fill a cache line too slowly for streaming to pay.
template <class T>
inline constexpr bool can_stream = vector_bytes >= (Half<T> ? 64 : 32) && !std::same_as<T, f16>;

/// With `stream`, the store goes past the cache: `to` must be aligned to a vector, and finish_streaming must follow.
template <class Raw>
[[gnu::always_inline]] inline void store_or_stream(void* to, Raw value, [[maybe_unused]] bool stream) {
#if WEFT_VECTOR_BYTES >= 32
  if constexpr (sizeof value == vector_bytes) {
    if (stream) {
      asm("vmovntps {%1, %0|%0, %1}" : "=m"(*static_cast<char(*)[sizeof value]>(to)) : "v"(value));
      return;
    }
  }
#endif
  __builtin_memcpy(to, &value, sizeof value);
}

inline void finish_streaming() {
#if WEFT_VECTOR_BYTES >= 32
  asm volatile("sfence" ::: "memory");
#endif
}

/// Two vectors' worth of consecutive elements of T. For bf16 they hold the even and the odd elements, which takes no
/// shuffle to widen; for other types, the first half and the second.
template <class T>
struct Twin {
  using C = Compute<T>;
  using V = Vec<C>;
  static constexpr int size = 2 * V::size;

  V a, b;

  [[gnu::always_inline]] static Twin filled(V value) { return {value, value}; }

  [[gnu::always_inline]] friend Twin operator+(Twin x, Twin y) { return {x.a + y.a, x.b + y.b}; }
  [[gnu::always_inline]] friend Twin operator-(Twin x, Twin y) { return {x.a - y.a, x.b - y.b}; }
  [[gnu::always_inline]] friend Twin fma(Twin x, Twin y, Twin z) { return {fma(x.a, y.a, z.a), fma(x.b, y.b, z.b)}; }

  /// With zeros from element `count` on.
  [[gnu::always_inline]] Twin first(Index count) const {
    const auto place = iota<SameWidthInt<C>>() * (interleaved ? 2 : 1);
    return {where(place < count, a, 0), where(place < count - (interleaved ? 1 : V::size), b, 0)};
  }

  /// The first `count` elements, and zeros.
  [[gnu::always_inline]] static Twin read(const T* from, Index count) {
    if constexpr (interleaved) {
      const auto words = __builtin_bit_cast(Words, load(reinterpret_cast<const std::uint16_t*>(from), count).raw);
      return {__builtin_bit_cast(Raw, words << 16), __builtin_bit_cast(Raw, words & 0xFFFF0000U)};
    } else {
      if (count >= size) [[likely]] {
        return {load(from), load(from + V::size)};
      }
      return {load(from, count), count > V::size ? load_part(from + V::size, count - V::size) : 0};
    }
  }

  [[gnu::always_inline]] void write(T* to, Index count, bool stream) const {
    if constexpr (interleaved) {
      if (count >= size) [[likely]] {
        return store_or_stream(to, rounded(each_element), stream);
      }
      store_bytes(to, rounded(each_element), count * Index{sizeof(T)});
    } else if (count >= size) [[likely]] {
      store_or_stream(to, encode<T>(a), stream);
      store_or_stream(to + V::size, encode<T>(b), stream);
    } else {
      store(to, a, count);
      if (count > V::size) store_bytes(to + V::size, encode<T>(b), (count - V::size) * Index{sizeof(T)});
    }
  }

  /// A value for each element, from an array with room for a whole Twin.
  [[gnu::always_inline]] static Twin read_values(const C* from) {
    const Twin halves{load(from), load(from + V::size)};
    if constexpr (interleaved) return {halves.every_other<0>(each_lane), halves.every_other<1>(each_lane)};
    return halves;
  }

  [[gnu::always_inline]] void add_to_values(C* to) const {
    Twin halves = *this;
    if constexpr (interleaved) halves = {zipped<0>(each_lane), zipped<V::size / 2>(each_lane)};
    store(to, load(to) + halves.a);
    store(to + V::size, load(to + V::size) + halves.b);
  }

 private:
  using Raw = Native<C, V::size>;
  using Words = Native<std::uint32_t, V::size>;
  using Codes = Native<std::uint16_t, size>;
  static constexpr bool interleaved = std::same_as<T, bf16>;
  static constexpr std::make_integer_sequence<int, V::size> each_lane{};
  static constexpr std::make_integer_sequence<int, size> each_element{};

  [[gnu::always_inline]] static V load_part(const T* from, Index count) {
    return decode<T, V::size>(load_bytes<Native<StoredAs<T>, V::size>>(from, count * Index{sizeof(T)}));
  }

  template <int odd, int... lane>
  [[gnu::always_inline]] V every_other(std::integer_sequence<int, lane...> /*lanes*/) const {
    return __builtin_shufflevector(a.raw, b.raw, (2 * lane + odd)...);
  }

  template <int from, int... lane>
  [[gnu::always_inline]] V zipped(std::integer_sequence<int, lane...> /*lanes*/) const {
    return __builtin_shufflevector(a.raw, b.raw, (from + lane / 2 + lane % 2 * V::size)...);
  }

  template <int... element>
  [[gnu::always_inline]] Codes rounded(std::integer_sequence<int, element...> /*elements*/) const {
#if WEFT_VECTOR_BYTES == 64 && defined(__AVX512BF16__)
    Codes halves;  // what is below 2^-126 becomes 0
    asm("vcvtne2ps2bf16 {%1, %2, %0|%0, %2, %1}" : "=v"(halves) : "v"(a.raw), "v"(b.raw));
    return __builtin_shufflevector(halves, halves, (element / 2 + element % 2 * V::size)...);
#else
    using Format = typename T::Format;
    return __builtin_bit_cast(Codes, Format::template narrow<Words>(a.raw) | Format::template narrow<Words>(b.raw)
                                                                                 << 16);
#endif
  }
};

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
