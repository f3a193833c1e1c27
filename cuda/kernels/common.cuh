#pragma once

#include <cstdint>
#include <type_traits>

#include "weft/gpu/view.hpp"

// What both forms of platform.cuh share. They define WEFT_DEVICE and WEFT_HOST_DEVICE first.
namespace weft::detail::gpu {

/// Makes `Implementation` the table's `Family`: `inline const Install<Copies, DeviceCopies> install_copies;`.
template <class Family, class Implementation>
struct Install {
  Install() { installed<Family> = new Implementation; }
};

/// What a kernel found wrong with a value. Only the first fault is kept.
struct Fault {
  /// Zero, or a kind from FaultKinds.
  int kind;
  Index value, limit;
};

/// Calls `f(Word{})` with the unsigned integer of `bytes` bytes, for kernels that only move elements.
template <class F>
void visit_word(int bytes, const F& f) {
  if (bytes == 1) return f(std::uint8_t{});
  if (bytes == 2) return f(std::uint16_t{});
  if (bytes == 4) return f(std::uint32_t{});
  f(std::uint64_t{});
}

WEFT_HOST_DEVICE constexpr Index blocks_for(Index items, Index per_block) {
  return (items + per_block - 1) / per_block;
}

inline void check_block_count(Index blocks) {
  if (blocks > INT32_MAX) fail("cuda", {"a kernel needs ", blocks, " blocks, expected at most ", INT32_MAX, "."});
}

/// A kernel whose threads share memory.
template <class Kernel>
concept HasShared = requires {
  typename Kernel::Shared;
};

}  // namespace weft::detail::gpu
