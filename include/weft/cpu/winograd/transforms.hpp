#pragma once

#include "weft/cpu/load_store.hpp"
#include "weft/cpu/simd.hpp"

// Winograd's method. Along one axis, 4 outputs of a 3-tap filter take 12 products. As polynomials, the filter and the
// outputs' gradients can be evaluated at 6 points, and the 6 inputs carried to the same points by the transpose of
// interpolation. There, each of the three passes is one product a point. On both axes that is 36 products for 144.
//
//     outputs          = Moments<4>(Evaluate<3>(filter) * Spread(inputs))
//     filter gradients = Moments<3>(Evaluate<4>(output gradients) * Spread(inputs))
//
// A 2-tap filter needs 5 points, and 25 products for 64. Interpolation's divisors are applied on the filter's side,
// which is the smallest.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace winograd {

/// Outputs along one axis of a patch.
inline constexpr int patch_side = 4;

/// The last point is infinity, and these are the others. Roots that are each other's reciprocals and lie near 1 lose
/// several times less accuracy than the usual 1 and 2.
constexpr double root(int point, int points) {
  constexpr double five[] = {0, 1, -1, 0.5}, six[] = {0, 0.625, -0.625, 1.6, -1.6};
  return points == 5 ? five[point] : six[point];
}

/// A polynomial's values at the points.
template <int coefficients, int points>
struct Evaluate {
  static constexpr int from = coefficients, to = points;

  static constexpr double weight(int point, int exponent) {
    if (point == points - 1) return exponent == coefficients - 1 ? 1 : 0;
    double value = 1;
    for (int k = 0; k < exponent; ++k) value *= root(point, points);
    for (int other = 0; coefficients != patch_side && other < points - 1; ++other) {
      if (other != point) value /= root(point, points) - root(other, points);
    }
    return value;
  }
};

/// The transpose of Evaluate.
template <int coefficients, int points>
struct Moments {
  static constexpr int from = points, to = coefficients;

  static constexpr double weight(int exponent, int point) {
    return Evaluate<coefficients, points>::weight(point, exponent);
  }
};

/// For each point, the inputs weighted by the coefficients of the polynomial that is 0 at the other finite points.
template <int points>
struct Spread {
  static constexpr int from = points, to = points;

  static constexpr double weight(int point, int exponent) {
    double product[points] = {1};
    for (int other = 0; other < points - 1; ++other) {
      for (int k = points - 1; other != point && k >= 0; --k) {
        product[k] = (k > 0 ? product[k - 1] : 0) - product[k] * root(other, points);
      }
    }
    return product[exponent] * product[exponent] < 1e-20 ? 0 : product[exponent];
  }
};

/// One of a rule's results. Its terms are taken from the last down, since the last weight is often 1.
template <class Rule, int row, int column = 0, class V>
[[gnu::always_inline]] inline V weighted_sum(const V (&x)[Rule::from]) {
  constexpr double weight = Rule::weight(row, column);
  constexpr bool is_last = [] {
    for (int later = column + 1; later < Rule::from; ++later) {
      if (Rule::weight(row, later) != 0) return false;
    }
    return true;
  }();
  if constexpr (is_last) {
    return x[column] * weight;
  } else if constexpr (weight == 0) {
    return weighted_sum<Rule, row, column + 1>(x);
  } else if constexpr (weight == 1) {
    return weighted_sum<Rule, row, column + 1>(x) + x[column];
  } else {
    return fma(x[column], V(weight), weighted_sum<Rule, row, column + 1>(x));
  }
}

template <class Rule, int row = 0, class V>
[[gnu::always_inline]] inline void apply(const V (&x)[Rule::from], V (&y)[Rule::to]) {
  y[row] = weighted_sum<Rule, row>(x);
  if constexpr (row + 1 < Rule::to) winograd::apply<Rule, row + 1>(x, y);
}

/// Vectors that lie `stride` apart.
template <class Pointer>
struct Spaced {
  Pointer first;
  Index stride;

  [[gnu::always_inline]] auto get(int at) const { return load(first + at * stride); }
  [[gnu::always_inline]] void put(int at, auto value) const { store(first + at * stride, value); }
};

/// Applies a rule down the columns of a square and then along its rows. Both sides count row by row. They are taken by
/// value because, for all the compiler knows, a vector's store changes whatever a reference names.
template <class Rule>
[[gnu::always_inline]] inline void on_both_axes(const auto source, const auto target) {
  using V = decltype(source.get(0));
  V between[Rule::to][Rule::from], in[Rule::from], out[Rule::to];
  for (int column = 0; column < Rule::from; ++column) {
#pragma GCC unroll 6
    for (int row = 0; row < Rule::from; ++row) in[row] = source.get(row * Rule::from + column);
    winograd::apply<Rule>(in, out);
#pragma GCC unroll 6
    for (int row = 0; row < Rule::to; ++row) between[row][column] = out[row];
  }
  for (int row = 0; row < Rule::to; ++row) {
    winograd::apply<Rule>(between[row], out);
#pragma GCC unroll 6
    for (int column = 0; column < Rule::to; ++column) target.put(row * Rule::to + column, out[column]);
  }
}

/// The same for `count` squares of Reals, side by side.
template <class Rule, class Real>
void on_each_square(Spaced<const Real*> from, Spaced<Real*> to, Index count) {
  for (Index at = 0; at < count; at += lanes<Real>) {
    on_both_axes<Rule>(Spaced<const Real*>{from.first + at, from.stride}, Spaced<Real*>{to.first + at, to.stride});
  }
}

}  // namespace winograd
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
