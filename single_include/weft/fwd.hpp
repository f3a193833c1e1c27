// weft/fwd.hpp in one file. Made by tools/amalgamate.py from include/weft/: edit that instead.
//
// MIT License
//
// Copyright (c) 2026 the weft authors
//
// Permission is hereby granted, free of charge, to any person obtaining a copy
// of this software and associated documentation files (the "Software"), to deal
// in the Software without restriction, including without limitation the rights
// to use, copy, modify, merge, publish, distribute, sublicense, and/or sell
// copies of the Software, and to permit persons to whom the Software is
// furnished to do so, subject to the following conditions:
//
// The above copyright notice and this permission notice shall be included in all
// copies or substantial portions of the Software.
//
// THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR
// IMPLIED, INCLUDING BUT NOT LIMITED TO THE WARRANTIES OF MERCHANTABILITY,
// FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN NO EVENT SHALL THE
// AUTHORS OR COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES OR OTHER
// LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR OTHERWISE, ARISING FROM,
// OUT OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE
// SOFTWARE.

#pragma once

#ifndef WEFT_FWD_HPP
#define WEFT_FWD_HPP

// ---- weft/core/element.hpp
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

// ---- weft/core/error.hpp
#include <concepts>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

namespace weft {

/// What weft throws for bad input. The message names the op, the argument, what it got and what it expected.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// One part of a message. It only points at its value, so a check costs its caller a few stores and no formatting code.
class Piece {
 public:
  Piece(const char* text) : value_(text), append_(append_c_string) {}
  template <class T>
  Piece(const T& value) : value_(&value), append_(append_value<T>) {}

  void append_to(std::string& text) const { append_(text, value_); }

 private:
  [[gnu::cold]] static void append_c_string(std::string& text, const void* value) {
    text += static_cast<const char*>(value);
  }

  template <class T>
  [[gnu::cold]] static void append_value(std::string& text, const void* erased) {
    const T& value = *static_cast<const T*>(erased);
    if constexpr (std::convertible_to<const T&, std::string_view>) {
      text += std::string_view(value);
    } else if constexpr (std::is_arithmetic_v<T>) {
      char digits[32];
      if constexpr (std::floating_point<T>) {
        std::snprintf(digits, sizeof digits, "%g", static_cast<double>(value));
      } else if constexpr (std::is_signed_v<T>) {
        std::snprintf(digits, sizeof digits, "%lld", static_cast<long long>(value));
      } else {
        std::snprintf(digits, sizeof digits, "%llu", static_cast<unsigned long long>(value));
      }
      text += digits;
    } else {
      text += to_string(value);
    }
  }

  const void* value_;
  void (*append_)(std::string&, const void*);
};

/// Joins text, numbers and anything with a `to_string`: concat({"rank ", 3}) is "rank 3".
[[gnu::cold, gnu::noinline]] inline std::string concat(std::initializer_list<Piece> pieces) {
  std::string text;
  for (const Piece& piece : pieces) piece.append_to(text);
  return text;
}

/// Throws Error("weft::<op>: <message>").
[[noreturn, gnu::cold, gnu::noinline]] inline void fail(std::string_view op, std::initializer_list<Piece> message) {
  throw Error(concat({"weft::", op, ": ", concat(message)}));
}

/// False, but only once instantiated: for a static_assert in a branch that must not be taken.
template <class...>
inline constexpr bool never = false;

/// T, but only once X is known, so that a template on it is compiled only where it is used. g++ compiles an
/// interface's one implementation into every program that calls the interface, so the implementations of optional
/// features are templates on a `Lazy` that comes from here.
template <class X, class T = void>
using Once = std::conditional_t<never<X>, X, T>;

}  // namespace detail
}  // namespace weft

// ---- weft/core/half.hpp
#include <cstdint>
#include <limits>
#include <type_traits>

namespace weft {
namespace detail {

// The conversions are written once, for scalars and for SIMD vectors: `Bits` holds 32-bit unsigned lanes and `Real`
// float lanes. Narrowing rounds to nearest, ties to even, and keeps infinities and NaN.

struct BrainFormat {
  static constexpr int mantissa_bits = 7;

  template <class Real, class Bits>
  [[gnu::always_inline]] static constexpr Real widen(Bits code) {
    return __builtin_bit_cast(Real, Bits(code << 16));
  }

  template <class Bits, class Real>
  [[gnu::always_inline]] static constexpr Bits narrow(Real value) {
    const Bits bits = __builtin_bit_cast(Bits, value);
    const Bits rounded = (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
    return (bits & 0x7FFFFFFFU) > 0x7F800000U ? (bits >> 16) | 0x40U : rounded;
  }
};

struct IeeeHalfFormat {
  static constexpr int mantissa_bits = 10;
  static constexpr std::uint32_t rebias = (127U - 15U) << 23;
  // Floats from 0.5 to 1 are 2^-24 apart, as subnormal halves are: adding 0.5 lines the two up and does the rounding.
  static constexpr std::uint32_t one_half = 0x3F000000U;

  template <class Real, class Bits>
  [[gnu::always_inline]] static constexpr Real widen(Bits code) {
    const Bits size = code & 0x7FFFU;
    const Bits subnormal = __builtin_bit_cast(Bits, Real(__builtin_bit_cast(Real, Bits(size | one_half)) - 0.5F));
    const Bits finite = size < 0x400U ? subnormal : (size << 13) + rebias;
    const Bits magnitude = size >= 0x7C00U ? (size << 13) | 0x7F800000U : finite;
    return __builtin_bit_cast(Real, Bits(magnitude | ((code & 0x8000U) << 16)));
  }

  template <class Bits, class Real>
  [[gnu::always_inline]] static constexpr Bits narrow(Real value) {
    const Bits bits = __builtin_bit_cast(Bits, value);
    const Bits size = bits & 0x7FFFFFFFU;
    const Bits subnormal = __builtin_bit_cast(Bits, Real(__builtin_bit_cast(Real, size) + 0.5F)) - one_half;
    const Bits normal = (size - rebias + 0xFFFU + ((size >> 13) & 1U)) >> 13;
    const Bits infinite = Bits{} + 0x7C00U;
    const Bits special = size > 0x7F800000U ? infinite | 0x200U : infinite;
    const Bits finite = size < 0x38800000U ? subnormal : normal;                 // below 2^-14
    return (size >= 0x47800000U ? special : finite) | ((bits >> 16) & 0x8000U);  // 2^16 and up
  }
};

/// A 16-bit storage type. It widens to float by itself, and narrows only when asked.
template <class F>
struct Float16 {
  using Format = F;

  constexpr Float16() = default;
  template <class T>
  requires std::is_convertible_v<T, float>
  constexpr explicit Float16(T value)
      : bits(static_cast<std::uint16_t>(Format::template narrow<std::uint32_t>(static_cast<float>(value)))) {}

  static constexpr Float16 from_bits(std::uint16_t code) { return __builtin_bit_cast(Float16, code); }
  constexpr operator float() const { return Format::template widen<float>(std::uint32_t{bits}); }

  std::uint16_t bits;
};

}  // namespace detail

/// bfloat16: float's range, with 8 significant bits.
using bf16 = detail::Float16<detail::BrainFormat>;
/// IEEE half precision: 11 significant bits, up to 65504.
using f16 = detail::Float16<detail::IeeeHalfFormat>;

}  // namespace weft

/// Without this, the limits of bf16 and f16 would all read as 0.
template <class Format>
class std::numeric_limits<weft::detail::Float16<Format>> : public std::numeric_limits<float> {
  using T = weft::detail::Float16<Format>;
  static constexpr int mantissa_bits = Format::mantissa_bits, bias = (1 << (14 - mantissa_bits)) - 1;
  static constexpr int infinity_code = (2 * bias + 1) << mantissa_bits;

 public:
  static constexpr int digits = mantissa_bits + 1, digits10 = mantissa_bits * 3 / 10,
                       max_digits10 = digits * 3 / 10 + 2;
  static constexpr int min_exponent = 2 - bias, max_exponent = bias + 1;
  static constexpr int min_exponent10 = (1 - bias) * 3 / 10, max_exponent10 = max_exponent * 3 / 10;
  static constexpr bool is_iec559 = false;

  static constexpr T min() { return T::from_bits(1 << mantissa_bits); }
  static constexpr T max() { return T::from_bits(infinity_code - 1); }
  static constexpr T lowest() { return T::from_bits(0x8000 | (infinity_code - 1)); }
  static constexpr T epsilon() { return T::from_bits((bias - mantissa_bits) << mantissa_bits); }
  static constexpr T round_error() { return T(0.5F); }
  static constexpr T infinity() { return T::from_bits(infinity_code); }
  static constexpr T quiet_NaN() { return T::from_bits(infinity_code | 1 << (mantissa_bits - 1)); }
  static constexpr T signaling_NaN() { return T::from_bits(infinity_code | 1); }
  static constexpr T denorm_min() { return T::from_bits(1); }
};

// ---- weft/core/element.hpp
namespace weft {

using f32 = float;
using f64 = double;
using i64 = std::int64_t;
using i32 = std::int32_t;
using u8 = std::uint8_t;

template <class T>
concept Floating = std::same_as<T, f32> || std::same_as<T, f64> || std::same_as<T, bf16> || std::same_as<T, f16>;
template <class T>
concept Integer = std::same_as<T, i64> || std::same_as<T, i32> || std::same_as<T, u8>;
template <class T>
concept Numeric = Floating<T> || Integer<T>;
/// What a tensor can hold.
template <class T>
concept Element = Numeric<T> || std::same_as<T, bool>;
/// A single number, to combine with a tensor.
template <class T>
concept Scalar = std::is_arithmetic_v<T> || Floating<T>;

/// An element type as a run-time value.
enum class DType : std::uint8_t { f32, f64, bf16, f16, i64, i32, u8, boolean };

/// `dtype_of<float>` is DType::f32.
template <Element T>
inline constexpr DType dtype_of = std::same_as<T, f32>    ? DType::f32
                                  : std::same_as<T, f64>  ? DType::f64
                                  : std::same_as<T, bf16> ? DType::bf16
                                  : std::same_as<T, f16>  ? DType::f16
                                  : std::same_as<T, i64>  ? DType::i64
                                  : std::same_as<T, i32>  ? DType::i32
                                  : std::same_as<T, u8>   ? DType::u8
                                                          : DType::boolean;

constexpr bool is_floating(DType type) { return type <= DType::f16; }

/// Bytes per element.
constexpr int size_of(DType type) {
  constexpr int sizes[] = {4, 8, 2, 2, 8, 4, 1, 1};
  return sizes[static_cast<int>(type)];
}

/// The type as it is spelled in a program: "float", "bf16", "int64_t".
constexpr std::string_view to_string(DType type) {
  constexpr const char* names[] = {"float", "double", "bf16", "f16", "int64_t", "int32_t", "uint8_t", "bool"};
  return names[static_cast<int>(type)];
}

namespace detail {

template <class T>
concept Half = std::same_as<T, bf16> || std::same_as<T, f16>;

/// The type in which arithmetic on T is done: float for the 16-bit types, else T.
template <class T>
using Compute = std::conditional_t<Half<T>, float, T>;

/// `value` as a T. An integer type takes only what is within its range, and drops any fraction.
template <Element T, Scalar S>
T element_from([[maybe_unused]] std::string_view op, S value) {
  if constexpr (Integer<T>) {
    const auto wide = static_cast<long double>(value);
    if (!(wide > std::numeric_limits<T>::min() - 1.0L && wide < std::numeric_limits<T>::max() + 1.0L)) {
      fail(op, {"got the number ", static_cast<double>(value), ", expected one that fits ", dtype_of<T>, "."});
    }
  }
  return static_cast<T>(value);
}

/// Calls `f(T{})` with the floating type T that `type` names.
template <class F>
decltype(auto) visit_floating(DType type, F&& f) {
  if (type == DType::f32) return f(f32{});
  if (type == DType::f64) return f(f64{});
  if (type == DType::bf16) return f(bf16{});
  return f(f16{});
}

/// Calls `f(T{})` with the element type T that `type` names.
template <class F>
decltype(auto) visit_element(DType type, F&& f) {
  if (is_floating(type)) return visit_floating(type, f);
  if (type == DType::i64) return f(i64{});
  if (type == DType::i32) return f(i32{});
  if (type == DType::u8) return f(u8{});
  return f(bool{});
}

}  // namespace detail
}  // namespace weft

// ---- weft/core/layout.hpp
#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

// ---- weft/core/shape.hpp
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

// ---- weft/core/shape.hpp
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

// ---- weft/core/layout.hpp
namespace weft {

/// A layout policy says how a tensor's elements lie in memory. It holds no data.
template <class L>
concept LayoutPolicy = std::is_empty_v<L> && requires {
  { L::name } -> std::convertible_to<std::string_view>;
};

/// A policy whose strides follow from the shape, with no gap and no overlap. Users can write their own.
template <class L>
concept PackedLayout = LayoutPolicy<L> && requires(const Shape& shape) {
  { L::strides(shape) } -> std::same_as<Strides>;
};

/// Row-major: the last axis varies fastest.
struct contiguous {
  static constexpr std::string_view name = "contiguous";

  /// Shape {2, 3, 4, 5} gives {60, 20, 5, 1}.
  static constexpr Strides strides(const Shape& shape) {
    Strides result = shape;
    Index step = 1;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      result[axis] = step;
      step *= shape[axis];
    }
    return result;
  }
};

/// Indexed as (N, C, spatial...), stored with C varying fastest. Below rank 3, the same bytes as contiguous.
struct channels_last {
  static constexpr std::string_view name = "channels_last";

  /// Shape {2, 3, 4, 5} gives {60, 1, 15, 3}.
  static constexpr Strides strides(const Shape& shape) {
    if (shape.rank() < 3) return contiguous::strides(shape);
    Strides result = shape.with(1, 1);
    Index step = shape[1];
    for (int axis = shape.rank() - 1; axis > 1; --axis) {
      result[axis] = step;
      step *= shape[axis];
    }
    result[0] = step;
    return result;
  }
};

/// Any view: nothing is promised about the strides.
struct strided {
  static constexpr std::string_view name = "strided";
};

/// The layout that the tensor was made with, read at run time. An op's own code works on this, so that it is compiled
/// once rather than once for each mix of layouts.
struct any_layout {
  static constexpr std::string_view name = "any_layout";
};

/// A tensor that is made of other tensors, as its Subclass says: see docs/wrappers.md.
template <class Subclass>
struct wrapper {
  using subclass = Subclass;
  static constexpr std::string_view name = "wrapper";
};

template <class L>
concept WrapperLayout = std::same_as<L, wrapper<typename L::subclass>>;

/// The two layouts that kernels are written for, and in which gradients travel.
template <class L>
concept DenseLayout = std::same_as<L, contiguous> || std::same_as<L, channels_last>;

/// A policy as a run-time value. `custom` is a user's PackedLayout.
enum class LayoutKind : std::uint8_t { contiguous, channels_last, strided, custom, wrapper };

constexpr std::string_view to_string(LayoutKind kind) {
  constexpr const char* names[] = {"contiguous", "channels_last", "strided", "custom", "wrapper"};
  return names[static_cast<int>(kind)];
}

namespace detail {

template <LayoutPolicy L>
inline constexpr LayoutKind kind_of = std::same_as<L, contiguous>      ? LayoutKind::contiguous
                                      : std::same_as<L, channels_last> ? LayoutKind::channels_last
                                      : PackedLayout<L>                ? LayoutKind::custom
                                      : WrapperLayout<L>               ? LayoutKind::wrapper
                                                                       : LayoutKind::strided;

/// A wrapper that only stores a value in its own way: ops on it give plain tensors.
template <class L>
concept PlainResults = WrapperLayout<L> && L::subclass::plain_results;
/// Any other wrapper: ops on it give wrappers.
template <class L>
concept WrappedResults = WrapperLayout<L> && !PlainResults<L>;
/// One with plain results whose gradient is plain too. Training reads and writes it by its plain value.
template <class L>
concept PlainGradient = PlainResults<L> && !requires {
  requires L::subclass::wrapped_gradient;
};

constexpr bool is_dense(LayoutKind kind) { return kind <= LayoutKind::channels_last; }

/// The layout of a fresh result: channels-last if any operand is, else contiguous.
template <std::same_as<LayoutKind>... Kinds>
constexpr LayoutKind dense_kind(Kinds... kinds) {
  return ((kinds == LayoutKind::channels_last) || ...) ? LayoutKind::channels_last : LayoutKind::contiguous;
}

template <class Otherwise, class... Operands>
struct FirstWrapper {
  using type = Otherwise;
};
template <class Otherwise, class First, class... Rest>
struct FirstWrapper<Otherwise, First, Rest...> {
  using type = std::conditional_t<WrappedResults<First>, First, typename FirstWrapper<Otherwise, Rest...>::type>;
};
/// `Otherwise`, unless an operand is a wrapper whose results are wrappers.
template <class Otherwise, class... Operands>
using WrapperOr = typename FirstWrapper<Otherwise, Operands...>::type;

template <class Static, class... Operands>
struct ResultLayout {
  using type =
      WrapperOr<std::conditional_t<(std::same_as<Operands, any_layout> || ...), any_layout, Static>, Operands...>;
};
/// `Static`, unless an operand is such a wrapper, or its layout is known only at run time.
template <class Static, class... Operands>
using StaticOr = typename ResultLayout<Static, Operands...>::type;

/// dense_kind, for types.
template <class... Operands>
using DenseOf = StaticOr<std::conditional_t<(std::same_as<Operands, channels_last> || ...), channels_last, contiguous>,
                         Operands...>;

/// The layout of a view of a tensor in layout L.
template <class L>
using ViewOf = StaticOr<strided, L>;

/// The layout of the gradient of a leaf in layout L.
template <class L>
using GradientOf = std::conditional_t<PlainGradient<L>, contiguous, L>;

[[gnu::noinline]] inline Strides dense_strides(LayoutKind kind, const Shape& shape) {
  return kind == LayoutKind::channels_last ? channels_last::strides(shape) : contiguous::strides(shape);
}

/// The axes of a dense tensor from slowest to fastest: channels-last at rank 4 gives {0, 2, 3, 1}.
constexpr Axes memory_order(LayoutKind kind, int rank) {
  const bool channel_moves = kind == LayoutKind::channels_last && rank >= 3;
  Axes order;
  for (int axis = 0; axis < rank; ++axis) {
    if (!channel_moves || axis != 1) order.push_back(axis);
  }
  if (channel_moves) order.push_back(1);
  return order;
}

/// A dense tensor seen in memory order as (outer, one axis, inner). A scalar counts as one element.
struct AroundAxis {
  Index outer = 1, length = 1, inner = 1;

  [[gnu::noinline]] AroundAxis(const Shape& shape, int axis, LayoutKind layout) {
    bool passed = false;
    for (const Index next : memory_order(layout, shape.rank())) {
      (next == axis ? length : passed ? inner : outer) *= shape[next];
      passed = passed || next == axis;
    }
  }
};

/// The layout whose axes lie in `order`, slowest first.
constexpr LayoutKind kind_with_order(const Axes& order) {
  if (order == memory_order(LayoutKind::contiguous, order.rank())) return LayoutKind::contiguous;
  if (order == memory_order(LayoutKind::channels_last, order.rank())) return LayoutKind::channels_last;
  return LayoutKind::strided;
}

template <LayoutKind kind>
using PolicyOf = std::conditional_t<kind == LayoutKind::contiguous, contiguous,
                                    std::conditional_t<kind == LayoutKind::channels_last, channels_last, strided>>;

/// Whether two sets of strides address the same elements. The stride of an axis of size 1 is never used.
[[gnu::noinline]] inline bool same_addresses(const Shape& shape, const Strides& a, const Strides& b) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1 && a[axis] != b[axis]) return shape.numel() == 0;
  }
  return true;
}

}  // namespace detail
}  // namespace weft

// ---- weft/fwd.hpp
// Enough to declare functions that take and give tensors, in a header of your own that stays quick to compile.
namespace weft {

template <Element T = float, LayoutPolicy Layout = contiguous>
class Tensor;
class AnyTensor;
class Device;
class Generator;

}  // namespace weft

#endif  // WEFT_FWD_HPP
