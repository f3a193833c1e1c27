#pragma once

#include <utility>

#include "weft/core/shape.hpp"

namespace weft::detail {

/// A heap array whose size is set once. The graph uses it because it compiles to a fraction of std::vector's code.
template <class T>
class Array {
 public:
  Array() = default;
  [[gnu::noinline]] explicit Array(Index size) : items_(size == 0 ? nullptr : new T[size]()), size_(size) {}
  Array(Array&& other) noexcept : items_(std::exchange(other.items_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Array& operator=(Array other) noexcept {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    return *this;
  }
  [[gnu::noinline]] ~Array() { delete[] items_; }

  Index size() const { return size_; }
  T& operator[](Index index) const { return items_[index]; }
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }

 private:
  T* items_ = nullptr;
  Index size_ = 0;
};

}  // namespace weft::detail
