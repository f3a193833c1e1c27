#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "weft/core/error.hpp"

namespace weft {

/// Sizes, strides, axes and positions.
using Index = std::int64_t;

/// The most axes that a tensor can have.
inline constexpr int max_rank = 12;

namespace detail {
template <class T>
concept Whole = std::integral<T> && !std::same_as<T, bool> && !std::same_as<T, char>;
}

/// One integer per axis, held inline: `Shape{2, 3}`.
class Shape {
 public:
  constexpr Shape() = default;
  template <detail::Whole... Sizes>
  constexpr Shape(Sizes... sizes) : values_{static_cast<Index>(sizes)...}, rank_(sizeof...(Sizes)) {
    static_assert(sizeof...(Sizes) <= max_rank, "weft: a tensor has at most 12 axes.");
  }
  /// From a container of integers, such as a std::vector.
  template <class Range>
  requires detail::Whole<typename Range::value_type>
  constexpr Shape(const Range& sizes) {
    for (const auto size : sizes) push_back(static_cast<Index>(size));
  }

  /// `rank` copies of `value`.
  static constexpr Shape filled(Index rank, Index value) {
    Shape result;
    while (result.rank_ < rank) result.push_back(value);
    return result;
  }

  constexpr int rank() const { return rank_; }
  constexpr bool empty() const { return rank_ == 0; }
  /// A negative `axis` counts from the end.
  constexpr Index& operator[](Index axis) { return values_[place_of(axis)]; }
  constexpr Index operator[](Index axis) const { return values_[place_of(axis)]; }
  constexpr Index* begin() { return values_; }
  constexpr Index* end() { return values_ + rank_; }
  constexpr const Index* begin() const { return values_; }
  constexpr const Index* end() const { return values_ + rank_; }
  constexpr Index back() const { return (*this)[-1]; }

  /// The product of the sizes of axes [first, last).
  constexpr Index product(int first, int last) const {
    Index result = 1;
    for (int axis = first; axis < last; ++axis) result *= values_[axis];
    return result;
  }
  constexpr Index numel() const { return product(0, rank_); }

  constexpr void push_back(Index value) {
    if (rank_ == max_rank) fail_rank();
    values_[rank_++] = value;
  }

  /// Axes [first, last).
  constexpr Shape slice(int first, int last) const {
    Shape result;
    for (int axis = first; axis < last; ++axis) result.push_back(values_[axis]);
    return result;
  }
  /// Copies in which one axis is changed, added or dropped.
  constexpr Shape with(int axis, Index value) const {
    Shape result = *this;
    result[axis] = value;
    return result;
  }
  [[gnu::noinline]] constexpr Shape inserted(int axis, Index value) const {
    Shape result = slice(0, axis);
    result.push_back(value);
    for (int next = axis; next < rank_; ++next) result.push_back(values_[next]);
    return result;
  }
  [[gnu::noinline]] constexpr Shape erased(int axis) const {
    Shape result = slice(0, axis);
    for (int next = axis + 1; next < rank_; ++next) result.push_back(values_[next]);
    return result;
  }

  [[gnu::noinline]] friend constexpr bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_) return false;
    for (int axis = 0; axis < a.rank_; ++axis) {
      if (a.values_[axis] != b.values_[axis]) return false;
    }
    return true;
  }

 private:
  constexpr Index place_of(Index axis) const {
    return static_cast<std::uint64_t>(axis) < static_cast<std::uint64_t>(rank_) ? axis : place_from_end(axis);
  }

  [[gnu::noinline]] constexpr Index place_from_end(Index axis) const {
    if (axis >= 0 || axis < -rank_) fail_axis(axis);
    return axis + rank_;
  }

  [[noreturn, gnu::cold, gnu::noinline]] void fail_axis(Index axis) const {
    detail::fail("Shape", {"'axis' is ", axis, ", expected one of the ", rank_, " axes of ", *this, "."});
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void fail_rank() {
    detail::fail("Shape", {"got more than ", max_rank, " axes, which is the most that a tensor can have."});
  }

  Index values_[max_rank] = {};
  int rank_ = 0;
};

/// How many elements apart the neighbours along each axis lie.
using Strides = Shape;
/// A list of axes. Negative ones count from the end.
using Axes = Shape;

/// "[2, 3]".
[[gnu::cold, gnu::noinline]] inline std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) text += detail::concat({axis == 0 ? "" : ", ", shape[axis]});
  return text += ']';
}

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Shape& shape) {
  return out << to_string(shape);
}

namespace detail {

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }
constexpr Index smaller(Index a, Index b) { return a < b ? a : b; }
constexpr Index larger(Index a, Index b) { return a < b ? b : a; }

/// Throws unless `shape` could be a tensor's: no negative size, and strides in bytes that cannot overflow.
[[gnu::noinline]] inline void check_sizes(std::string_view op, const Shape& shape) {
  Index bytes = sizeof(double);
  for (const Index size : shape) {
    if (size < 0) fail(op, {"'shape' is ", shape, ", expected sizes of 0 or more."});
    if (__builtin_mul_overflow(bytes, larger(size, 1), &bytes)) {
      fail(op, {"'shape' is ", shape, ", whose size would overflow; expected fewer than 2^60 elements."});
    }
  }
}

/// `axis` counted from the front. As in PyTorch, a scalar accepts axes 0 and -1.
[[gnu::noinline]] inline int wrap_axis(std::string_view op, Index axis, int rank) {
  const Index count = larger(rank, 1);
  if (axis < -count || axis >= count) {
    fail(op, {"'axis' is ", axis, ", expected one from ", -count, " to ", count - 1, "."});
  }
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

[[gnu::noinline]] inline void check_shape(std::string_view op, std::string_view argument, const Shape& got,
                                          const Shape& expected, std::string_view fix = {}) {
  if (got == expected) return;
  fail(op, {"'", argument, "' has shape ", got, ", expected ", expected, fix.empty() ? "." : ".\n", fix});
}

/// NumPy's rule: [4, 1, 3] with [5, 1] gives [4, 5, 3].
[[gnu::noinline]] inline Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  const int lead = result.rank() - shorter.rank();
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    Index& size = result[lead + axis];
    if (size == 1) size = shorter[axis];
    if (shorter[axis] != size && shorter[axis] != 1) {
      fail(op, {"got shapes ", a, " and ", b, ", expected sizes that match or are 1, counting from the last axis."});
    }
  }
  return result;
}

/// The strides that read a tensor of `shape` and `strides` as if it were repeated to fill `target`.
[[gnu::noinline]] inline Strides broadcast_strides(std::string_view op, const Shape& shape, const Strides& strides,
                                                   const Shape& target) {
  const int lead = target.rank() - shape.rank();
  Strides result = Strides::filled(target.rank(), 0);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (lead < 0 || (shape[axis] != 1 && shape[axis] != target[lead + axis])) {
      fail(op, {"got shape ", shape, ", expected one that broadcasts to ", target, "."});
    }
    if (shape[axis] == target[lead + axis]) result[lead + axis] = strides[axis];
  }
  return result;
}

}  // namespace detail
}  // namespace weft
