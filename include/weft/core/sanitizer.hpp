#pragma once

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#define WEFT_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define WEFT_ADDRESS_SANITIZER
#endif
#endif

#ifdef WEFT_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

// What allocators tell AddressSanitizer, which would otherwise see only their whole blocks.
namespace weft::detail {

#ifdef WEFT_ADDRESS_SANITIZER
constexpr bool address_sanitized = true;

inline void set_out_of_bounds(const void* first, std::size_t bytes, bool forbidden) {
  (forbidden ? __asan_poison_memory_region : __asan_unpoison_memory_region)(first, bytes);
}
#else
constexpr bool address_sanitized = false;

inline void set_out_of_bounds(const void* /*first*/, std::size_t /*bytes*/, bool /*forbidden*/) {}
#endif

}  // namespace weft::detail
