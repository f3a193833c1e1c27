#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

namespace weft::detail::gpu {

/// Remembers at most `capacity` values, and forgets the one that has gone unused for longest.
template <class Key, class Value>
class BoundedCache {
 public:
  explicit BoundedCache(std::size_t capacity) : capacity_(capacity) {}

  template <class Make>
  Value find_or_make(const Key& key, const Make& make) {
    auto found = entries_.find(key);
    if (found == entries_.end()) {
      Value value = make();
      if (entries_.size() == capacity_) forget_one();
      found = entries_.emplace(key, Entry{std::move(value), 0}).first;
    }
    found->second.last_use = ++clock_;
    return found->second.value;
  }

 private:
  struct Entry {
    Value value;
    std::uint64_t last_use;
  };

  void forget_one() {
    const auto older = [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; };
    entries_.erase(std::min_element(entries_.begin(), entries_.end(), older));
  }

  std::size_t capacity_;
  std::uint64_t clock_ = 0;
  std::map<Key, Entry> entries_;
};

}  // namespace weft::detail::gpu
