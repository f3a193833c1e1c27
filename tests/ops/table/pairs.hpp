#pragma once

#include "ops/table/table.hpp"

// Into and out of the wrappers that a row is given.
namespace weft::table {

inline AnyTensor pair_of(const AnyTensor& a, const AnyTensor& b) {
  if (a.dtype() == DType::f64) {
    return wrap<test::Pair>(test::Pair::Parts<double>{a.as<double, any_layout>(), b.as<double, any_layout>()});
  }
  return wrap<test::Pair>(test::Pair::Parts<bool>{a.as<bool, any_layout>(), b.as<bool, any_layout>()});
}

/// A plain output, which no wrapper went into, is both halves.
inline AnyTensor half_of(const AnyTensor& x, bool second) {
  if (x.layout() != LayoutKind::wrapper) return x;
  return detail::visit_element(x.dtype(), [&]<class T>(T) {
    const auto parts = unwrap(x.as<T, wrapper<test::Pair>>());
    return AnyTensor(second ? parts.b : parts.a);
  });
}

}  // namespace weft::table
