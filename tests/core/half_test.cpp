#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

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

TEST_CASE("numeric_limits knows the 16-bit types", "[half]") {
  using Half = std::numeric_limits<f16>;
  using Brain = std::numeric_limits<bf16>;
  const std::vector<float> got{Half::max(),      Half::lowest(), Half::min(),  Half::epsilon(),
                               Half::infinity(), Brain::max(),   Brain::min(), Brain::epsilon()};
  CHECK(got == std::vector<float>{65504, -65504, 0x1p-14, 0x1p-10, INFINITY, 0x1.FEp127, 0x1p-126, 0x1p-7});
  CHECK(std::isnan(Brain::quiet_NaN()));
  static_assert(Half::max_exponent == 16 && Half::min_exponent10 == -4 && Brain::max_exponent10 == 38 &&
                Brain::digits == 8);
}

}  // namespace weft::half_test
