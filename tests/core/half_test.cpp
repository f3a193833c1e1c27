#include <cmath>
#include <cstdint>
#include <limits>

#include "support/catch.hpp"
#include "weft/cpu/load_store.hpp"

namespace weft::half_test {

/// The value of a code, from the definition of the format.
template <class T>
double decoded(std::uint16_t code) {
  constexpr int mantissa_bits = std::same_as<T, f16> ? 10 : 7, bias = std::same_as<T, f16> ? 15 : 127;
  const int exponent = (code & 0x7FFF) >> mantissa_bits, mantissa = code & ((1 << mantissa_bits) - 1);
  const double sign = code >> 15 != 0 ? -1 : 1;
  if (exponent == 2 * bias + 1) return mantissa == 0 ? sign * INFINITY : NAN;
  if (exponent == 0) return sign * std::ldexp(mantissa, 1 - bias - mantissa_bits);
  return sign * std::ldexp(mantissa + (1 << mantissa_bits), exponent - bias - mantissa_bits);
}

/// The code for `value`, or -1 if the scalar and the vector conversions disagree.
template <class T>
int encoded(float value) {
  T stored[1];
  detail::kernels::store(stored, detail::kernels::Vec<float>(value), 1);
  return stored[0].bits == T(value).bits ? stored[0].bits : -1;
}

TEMPLATE_TEST_CASE("every 16-bit code widens to its value", "[half]", bf16, f16) {
  int wrong = 0;
  for (int code = 0; code <= 0xFFFF; ++code) {
    const TestType number = TestType::from_bits(code);
    const double want = decoded<TestType>(code);
    for (const float got : {static_cast<float>(number), detail::kernels::load(&number, 1)[0]}) {
      wrong += (std::isnan(want) ? std::isnan(got) : got == want && std::signbit(got) == std::signbit(want)) ? 0 : 1;
    }
  }
  CHECK(wrong == 0);
}

TEMPLATE_TEST_CASE("narrowing rounds to the nearest code, and ties to the even one", "[half]", bf16, f16) {
  const int infinity = std::same_as<TestType, f16> ? 0x7C00 : 0x7F80;
  int wrong = 0;
  for (int code = 0; code < infinity; ++code) {
    const double value = decoded<TestType>(code);
    const double gap = code + 1 < infinity ? decoded<TestType>(code + 1) - value : value - decoded<TestType>(code - 1);
    const auto tie = static_cast<float>(value + gap / 2);
    wrong += encoded<TestType>(-static_cast<float>(value)) != (code | 0x8000) ? 1 : 0;
    wrong += encoded<TestType>(std::nextafter(tie, 0.0F)) != code ? 1 : 0;
    wrong += encoded<TestType>(tie) != code + code % 2 ? 1 : 0;
    wrong += encoded<TestType>(std::nextafter(tie, INFINITY)) != code + 1 ? 1 : 0;
  }
  CHECK(wrong == 0);
  CHECK(encoded<TestType>(std::numeric_limits<float>::max()) == infinity);
  CHECK(encoded<TestType>(INFINITY) == infinity);
  CHECK(std::isnan(TestType(__builtin_bit_cast(float, 0x7F800001U))));
}

}  // namespace weft::half_test
