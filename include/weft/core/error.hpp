#pragma once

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
