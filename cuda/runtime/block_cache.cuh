#pragma once

#include <bit>
#include <cstddef>
#include <map>
#include <vector>

#include "weft/core/sanitizer.hpp"

namespace weft::detail::gpu {

/// Freed blocks by size, up to a limit. Its owner holds a lock.
class BlockCache {
 public:
  /// Rounding would hide an overrun from the sanitizer, and keeping a block a use after free.
  static constexpr bool exact = address_sanitized;

  explicit BlockCache(std::size_t usual_limit) : limit(exact ? 0 : usual_limit) {}

  /// Multiples of 512 bytes, then eight sizes to each doubling. Never 0, so that each block has an address of its own.
  static std::size_t size_for(std::size_t bytes) {
    if (bytes == 0) return 1;
    const std::size_t step = exact ? 1 : bytes < 4096 ? 512 : std::bit_floor(bytes) / 8;
    return bytes > std::size_t{1} << 62 ? bytes : (bytes + step - 1) / step * step;
  }

  /// Null if there is none of this size.
  void* take(std::size_t size) {
    const auto found = blocks_.find(size);
    if (found == blocks_.end() || found->second.empty()) return nullptr;
    void* const block = found->second.back();
    found->second.pop_back();
    bytes_ -= size;
    return block;
  }

  /// `release(block)` is called for whatever no longer fits.
  template <class Release>
  void keep(void* block, std::size_t size, const Release& release) {
    if (size > limit) return release(block);
    shrink_to(limit - size, release);
    blocks_[size].push_back(block);
    bytes_ += size;
  }

  /// Takes from each size in turn, so that sizes which are no longer asked for do not stay for ever.
  template <class Release>
  void shrink_to(std::size_t bytes, const Release& release) {
    while (bytes_ > bytes) {
      auto victim = blocks_.upper_bound(last_victim_);
      if (victim == blocks_.end()) victim = blocks_.begin();
      last_victim_ = victim->first;
      if (void* const block = take(last_victim_)) release(block);
      if (victim->second.empty()) blocks_.erase(victim);
    }
  }

  std::size_t bytes() const { return bytes_; }

  std::size_t limit;

 private:
  std::map<std::size_t, std::vector<void*>> blocks_;
  std::size_t bytes_ = 0, last_victim_ = 0;
};

}  // namespace weft::detail::gpu
