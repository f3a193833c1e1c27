#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

// A pointwise formula reaches a GPU by being run once on Traced values, which write down what is done to them. They
// offer what kernels::Vec does, so the formula is the CPU's own.
namespace weft::detail::gpu::formulas {

/// What a formula computes in. The 16-bit types are widened as they are loaded, and i8 is the mask of bytes.
enum class LaneType : std::uint8_t { f32, f64, i64, i32, u8, i8 };

// clang-format off
enum class Operation : std::uint8_t {
  convert, negate, add, subtract, multiply, divide, fma, min, max, abs, equal, not_equal, less, less_equal,
  // On integers and masks.
  select, bit_not, bit_and, bit_or, bit_xor, shift_left, shift_right,
  // On floats and doubles.
  sqrt, exp, log, tanh, sigmoid, erf, expm1, log1p, erfc, sinh, cosh, sin, cos, tan, asin, acos, atan, atan2, pow, fmod,
  copysign, round, floor, ceil, trunc,
  // Between a float and the code of an 8-bit float.
  to_e4m3, to_e5m2, from_e4m3, from_e5m2
};
// clang-format on

/// Numbers the values of a formula. Its inputs come first.
class Tracer {
 public:
  static constexpr int none = -1;

  virtual int constant(LaneType type, double value) = 0;
  virtual int constant(LaneType type, std::int64_t value) = 0;
  virtual int apply(Operation operation, LaneType result, int a, int b, int c) = 0;

 protected:
  ~Tracer() = default;
};

/// Set while a formula is being traced.
inline constinit thread_local Tracer* tracer = nullptr;

[[gnu::noinline]] inline int trace(Operation operation, LaneType result, int a, int b, int c) {
  return tracer->apply(operation, result, a, b, c);
}

/// The mask that goes with values of `bytes` bytes.
template <int bytes>
using MaskLane =
    std::conditional_t<bytes == 8, std::int64_t, std::conditional_t<bytes == 4, std::int32_t, std::int8_t>>;

struct ValueNumber {
  int value;
};

/// Stands for a T that is not known yet. A comparison gives a Mask, which is all ones or all zeros.
template <class T>
struct Traced {
  using Lane = T;
  using Mask = Traced<MaskLane<sizeof(T)>>;
  static constexpr LaneType type = std::floating_point<T> ? (sizeof(T) == 4 ? LaneType::f32 : LaneType::f64)
                                   : sizeof(T) == 8       ? LaneType::i64
                                   : sizeof(T) == 4       ? LaneType::i32
                                   : std::is_signed_v<T>  ? LaneType::i8
                                                          : LaneType::u8;

  Traced() = default;
  explicit Traced(ValueNumber known) : number(known.value) {}
  template <class S>
  requires std::is_arithmetic_v<S>
  [[gnu::noinline]] Traced(S value) : number(tracer->constant(type, Widest{static_cast<T>(value)})) {}

  [[gnu::always_inline]] static Traced of(Operation operation, int a, int b = Tracer::none, int c = Tracer::none) {
    return Traced(ValueNumber{trace(operation, type, a, b, c)});
  }

  friend Traced operator-(Traced a) { return of(Operation::negate, a.number); }
  friend Traced operator+(Traced a, Traced b) { return of(Operation::add, a.number, b.number); }
  friend Traced operator-(Traced a, Traced b) { return of(Operation::subtract, a.number, b.number); }
  friend Traced operator*(Traced a, Traced b) { return of(Operation::multiply, a.number, b.number); }
  friend Traced operator/(Traced a, Traced b) { return of(Operation::divide, a.number, b.number); }
  Traced& operator+=(Traced b) { return *this = *this + b; }
  Traced& operator-=(Traced b) { return *this = *this - b; }
  Traced& operator*=(Traced b) { return *this = *this * b; }

  friend Traced operator~(Traced a) { return of(Operation::bit_not, a.number); }
  friend Traced operator&(Traced a, Traced b) { return of(Operation::bit_and, a.number, b.number); }
  friend Traced operator|(Traced a, Traced b) { return of(Operation::bit_or, a.number, b.number); }
  friend Traced operator^(Traced a, Traced b) { return of(Operation::bit_xor, a.number, b.number); }
  friend Traced operator<<(Traced a, Traced bits) { return of(Operation::shift_left, a.number, bits.number); }
  friend Traced operator>>(Traced a, Traced bits) { return of(Operation::shift_right, a.number, bits.number); }

  friend Mask operator==(Traced a, Traced b) { return Mask::of(Operation::equal, a.number, b.number); }
  friend Mask operator!=(Traced a, Traced b) { return Mask::of(Operation::not_equal, a.number, b.number); }
  friend Mask operator<(Traced a, Traced b) { return Mask::of(Operation::less, a.number, b.number); }
  friend Mask operator<=(Traced a, Traced b) { return Mask::of(Operation::less_equal, a.number, b.number); }
  friend Mask operator>(Traced a, Traced b) { return Mask::of(Operation::less, b.number, a.number); }
  friend Mask operator>=(Traced a, Traced b) { return Mask::of(Operation::less_equal, b.number, a.number); }

  friend Traced fma(Traced a, Traced b, Traced c) { return of(Operation::fma, a.number, b.number, c.number); }
  friend Traced where(Mask mask, Traced a, Traced b) { return of(Operation::select, mask.number, a.number, b.number); }
  friend Traced min(Traced a, Traced b) { return of(Operation::min, a.number, b.number); }
  friend Traced max(Traced a, Traced b) { return of(Operation::max, a.number, b.number); }
  friend Traced abs(Traced x) { return of(Operation::abs, x.number); }

  friend Traced sqrt(Traced x) { return of(Operation::sqrt, x.number); }
  friend Traced exp(Traced x) { return of(Operation::exp, x.number); }
  friend Traced expm1(Traced x) { return of(Operation::expm1, x.number); }
  friend Traced log(Traced x) { return of(Operation::log, x.number); }
  friend Traced log1p(Traced x) { return of(Operation::log1p, x.number); }
  friend Traced sigmoid(Traced x) { return of(Operation::sigmoid, x.number); }
  friend Traced erf(Traced x) { return of(Operation::erf, x.number); }
  friend Traced erfc(Traced x) { return of(Operation::erfc, x.number); }
  friend Traced sinh(Traced x) { return of(Operation::sinh, x.number); }
  friend Traced cosh(Traced x) { return of(Operation::cosh, x.number); }
  friend Traced tanh(Traced x) { return of(Operation::tanh, x.number); }
  friend Traced sin(Traced x) { return of(Operation::sin, x.number); }
  friend Traced cos(Traced x) { return of(Operation::cos, x.number); }
  friend Traced tan(Traced x) { return of(Operation::tan, x.number); }
  friend Traced asin(Traced x) { return of(Operation::asin, x.number); }
  friend Traced acos(Traced x) { return of(Operation::acos, x.number); }
  friend Traced atan(Traced x) { return of(Operation::atan, x.number); }
  friend Traced atan2(Traced y, Traced x) { return of(Operation::atan2, y.number, x.number); }
  friend Traced pow(Traced base, Traced exponent) { return of(Operation::pow, base.number, exponent.number); }
  friend Traced fmod(Traced a, Traced b) { return of(Operation::fmod, a.number, b.number); }
  friend Traced copysign(Traced size, Traced sign) { return of(Operation::copysign, size.number, sign.number); }
  friend Traced round(Traced x) { return of(Operation::round, x.number); }
  friend Traced floor(Traced x) { return of(Operation::floor, x.number); }
  friend Traced ceil(Traced x) { return of(Operation::ceil, x.number); }
  friend Traced trunc(Traced x) { return of(Operation::trunc, x.number); }

  int number = Tracer::none;

 private:
  using Widest = std::conditional_t<std::floating_point<T>, double, std::int64_t>;
};

/// As by static_cast.
template <class U, class T>
Traced<U> convert(Traced<T> x) {
  return Traced<U>::of(Operation::convert, x.number);
}

}  // namespace weft::detail::gpu::formulas
