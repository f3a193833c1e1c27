#pragma once

#include <limits>
#include <optional>
#include <string_view>

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/compare.hpp"
#include "weft/ops/where.hpp"

namespace weft {

struct NanToNumOptions {
  double nan = 0;
  /// If not given, the largest and the lowest finite value of the element type.
  std::optional<double> posinf = {}, neginf = {};
};

namespace detail {

struct NanToNum {
  static constexpr std::string_view name = "nan_to_num";
  double nan, posinf, neginf;

  auto forward(const auto& x) const {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    return where(x != x, nan, where(x == infinity, posinf, where(x == -infinity, neginf, x)));
  }
  static auto backward(const auto& grad, const auto& x) { return where(x - x == 0, grad, 0); }
};

}  // namespace detail

/// `x` with numbers in place of NaN and the infinities.
template <Floating T, LayoutPolicy Layout>
auto nan_to_num(const Tensor<T, Layout>& x, const NanToNumOptions& options = {}) {
  constexpr double largest = std::numeric_limits<T>::max();
  return elementwise(detail::NanToNum{options.nan, options.posinf.value_or(largest), options.neginf.value_or(-largest)},
                     x);
}

}  // namespace weft
