#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include "weft/core/error.hpp"
#include "weft/core/half.hpp"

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
