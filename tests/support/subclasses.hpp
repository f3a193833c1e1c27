#pragma once

#include <string_view>

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/rounding.hpp"
#include "weft/tensor/rules.hpp"

// Wrapper subclasses as a user would write them.
namespace weft::test {

/// Two tensors that go through every op side by side. They may be wrappers themselves.
template <class Inner>
struct PairOf {
  static constexpr std::string_view name = "Pair";

  template <class T>
  struct Parts {
    Tensor<T, Inner> a, b;
    int tag = 0;
    WEFT_FIELDS(Parts, a, b, tag);
  };

  template <class T>
  static Parts<T> from_plain(const DynTensor<T>& x) {
    return {to_layout<Inner>(x), to_layout<Inner>(clone(x))};
  }
  template <class T>
  static auto to_plain(const Parts<T>& parts) {
    return parts.a;
  }

  static auto rule(const Op auto& op, const auto&... operands) { return on_each_part<PairOf>(op, operands...); }
};

using Pair = PairOf<any_layout>;
using NestedPair = PairOf<wrapper<Pair>>;

/// Stores numbers as whole 4096ths. Ops on it give plain tensors.
struct FixedPoint {
  static constexpr std::string_view name = "FixedPoint";
  static constexpr bool plain_results = true;

  template <class T>
  struct Parts {
    Tensor<i32> steps;
    WEFT_FIELDS(Parts, steps);
  };

  template <class T>
  static Parts<T> from_plain(const DynTensor<T>& x) {
    return {to_layout<contiguous>(cast<i32>(round(x * 4096)))};
  }
  template <class T>
  static Tensor<T> to_plain(const Parts<T>& parts) {
    return cast<T>(cast<double>(parts.steps) / 4096);
  }

  static auto rule(const Op auto& op, const auto&... operands) { return on_plain_values<FixedPoint>(op, operands...); }
};

}  // namespace weft::test
