#pragma once

#include <concepts>
#include <string>

#include "weft/float8/scalar.hpp"
#include "weft/io/safetensors.hpp"

namespace weft::test {

/// From tools/make_float8_values.py.
inline StateDict float8_values() { return load_safetensors(WEFT_TEST_DATA "/float8.safetensors"); }

template <class Format, class T>
Tensor<T> float8_value(const std::string& name) {
  return float8_values().at((std::same_as<Format, e4m3> ? "e4m3." : "e5m2.") + name).template as<T>();
}

}  // namespace weft::test
