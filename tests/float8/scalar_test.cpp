#include <cmath>
#include <vector>

#include "float8/stored_values.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/float8/float8.hpp"
#include "weft/ops/creation.hpp"

namespace weft::scalar_test {
using namespace test;

static_assert(sizeof(e4m3) == 1 && e4m3::max() == 448 && e5m2::max() == 57344);
static_assert(e4m3(17).bits == e4m3(16).bits && e5m2(-0.0).bits == 0x80);

/// The bits of each number, with every NaN made one of two.
std::vector<i32> bits_of(const auto& numbers) {
  std::vector<i32> bits;
  bits.reserve(numbers.size());
  for (const float x : numbers) bits.push_back(__builtin_bit_cast(i32, std::isnan(x) ? std::copysign(NAN, x) : x));
  return bits;
}

TEMPLATE_TEST_CASE("all 256 codes have PyTorch's values", "", e4m3, e5m2) {
  const auto expected = bits_of(float8_value<TestType, float>("values").to_vector());
  std::vector<TestType> numbers;
  std::vector<u8> codes;
  for (int code = 0; code < 256; ++code) {
    codes.push_back(static_cast<u8>(code));
    numbers.push_back(TestType::from_bits(codes.back()));
  }
  CHECK(bits_of(numbers) == expected);
  CHECK(bits_of(dequantize(from_float8_codes<TestType>(tensor(codes, {256}))).to_vector()) == expected);
}

TEMPLATE_TEST_CASE("a file's float8 tensors load as bf16, and lose nothing", "", e4m3, e5m2) {
  const auto loaded = float8_value<TestType, bf16>("every");
  CHECK(bits_of(loaded.to_vector()) == bits_of(float8_value<TestType, float>("values").to_vector()));
}

TEMPLATE_TEST_CASE("ties, subnormals, overflow, NaN and -0 round as in PyTorch", "", e4m3, e5m2) {
  const auto inputs = float8_value<TestType, float>("inputs");
  const auto expected = float8_value<TestType, u8>("codes").to_vector();
  std::vector<u8> codes;
  for (const float x : inputs.to_vector()) codes.push_back(TestType(x).bits);
  CHECK(codes == expected);
  CHECK(float8_codes<TestType>(inputs).to_vector() == expected);
}

TEMPLATE_TEST_CASE("to_float8 has torchao's scale and codes, bit for bit", "", e4m3, e5m2) {
  const auto x = float8_values().at("x").as<float>();
  const auto small = to_float8<TestType>(x);
  CHECK(unwrap(small).scale.item() == float8_value<TestType, float>("scale").item());
  CHECK(unwrap(small).codes().to_vector() == float8_value<TestType, u8>("scaled_codes").to_vector());
  CHECK(dequantize(small).to_vector() == float8_value<TestType, float>("dequantized").to_vector());
}

}  // namespace weft::scalar_test
