#pragma once

#include <cstddef>
#include <utility>

#include "weft/core/array.hpp"

namespace weft::detail {

/// An Array that grows. Every program instantiates the std::vectors that an inline function uses, called or not, and
/// this is far quicker to instantiate.
template <class T>
class List {
 public:
  List() = default;
  explicit List(std::size_t size) : items_(static_cast<Index>(size)), size_(size) {}
  List(const List& other) : List(other.size_) {
    for (std::size_t k = 0; k < size_; ++k) (*this)[k] = other[k];
  }
  List(List&& other) noexcept : items_(std::move(other.items_)), size_(std::exchange(other.size_, 0)) {}
  List& operator=(List other) noexcept {
    items_ = std::move(other.items_);
    size_ = other.size_;
    return *this;
  }
  ~List() = default;

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return items_.begin(); }
  T* end() { return begin() + size_; }
  const T* begin() const { return items_.begin(); }
  const T* end() const { return begin() + size_; }
  T& operator[](std::size_t index) { return begin()[index]; }
  const T& operator[](std::size_t index) const { return begin()[index]; }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }

  void reserve(std::size_t capacity) {
    if (static_cast<Index>(capacity) > items_.size()) move_to(capacity);
  }
  T& push_back(T item) {
    if (static_cast<Index>(size_) == items_.size()) move_to(size_ == 0 ? 4 : 2 * size_);
    return (*this)[size_++] = std::move(item);
  }
  void pop_back() { (*this)[--size_] = T(); }

  bool contains(const T& wanted) const {
    for (const T& item : *this) {
      if (item == wanted) return true;
    }
    return false;
  }

 private:
  [[gnu::noinline]] void move_to(std::size_t capacity) {
    Array<T> grown(static_cast<Index>(capacity));
    for (std::size_t k = 0; k < size_; ++k) grown.begin()[k] = std::move((*this)[k]);
    items_ = std::move(grown);
  }

  Array<T> items_;
  std::size_t size_ = 0;
};

}  // namespace weft::detail
