#pragma once

#include <string_view>

#include "weft/cpu/math/elementary.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/broadcast.hpp"
#include "weft/ops/norm_operands.hpp"
#include "weft/ops/reshape.hpp"

// The backward of every normalisation as a formula of ops, for when it is being differentiated. Every program that
// normalises compiles it, so it keeps to few distinct ops: it adds negated means, for one, rather than subtract.
namespace weft::detail {

struct InverseDeviation {
  static constexpr std::string_view name = "inverse_deviation";
  static constexpr Saves saves = Saves::output;
  static constexpr bool plain_backward = true;

  static auto forward(const auto& variance) { return 1 / sqrt(variance); }
  static auto backward(const auto& grad, const auto& y) { return grad * y * y * y * -0.5; }
};

/// Which elements are normalised together, and which share a parameter. The shapes have the input's rank.
struct NormSets {
  /// A 1 for each axis that a set spans whole.
  Shape pooled;
  /// A 1 for each axis along which the parameters repeat.
  Shape lined_up_parameter;
  Shape parameter;
  /// How many neighbours in `pooled` make up a set.
  Index group_size = 1;
  /// False if the mean is taken to be 0.
  bool centered = true;
};

/// `shape` with 1s for axes [first, last).
[[gnu::noinline]] inline Shape with_ones(Shape shape, int first, int last) {
  for (int axis = first; axis < last; ++axis) shape[axis] = 1;
  return shape;
}

/// Works on tensors of the input's shape and in its layout, and only ever reshapes the small tensors of means.
template <class C>
class NormFormula {
  using Values = DynTensor<C>;

 public:
  NormFormula(const NormSets& sets, const Shape& shape) : sets_(sets), shape_(shape) {}

  /// With `standard` = (x - mean) * inverse_deviation. With `fixed`, those two do not depend on x.
  [[gnu::noinline]] NormGradients<C, any_layout> gradients(const Values& grad, const Values& standard,
                                                           const Values& inverse_deviation, const Values& weight,
                                                           NormGradientMask mask, bool fixed) const {
    NormGradients<C, any_layout> result;
    if (mask.weight)
      result.weight = Tensor<C>(total(times(grad, standard), sets_.lined_up_parameter, sets_.parameter, 1));
    if (mask.bias) result.bias = Tensor<C>(total(grad, sets_.lined_up_parameter, sets_.parameter, 1));
    if (!mask.input) return result;
    Values slope = weight.defined() ? times(grad, repeat(weight, sets_.lined_up_parameter, shape_)) : grad;
    if (!fixed) slope = plus(center(slope), times(standard, mean(times(slope, standard), -1)));
    result.input = times(slope, inverse_deviation);
    return result;
  }

  [[gnu::noinline]] NormGradients<C, any_layout> gradients(const Values& grad, const Values& x, const Values& weight,
                                                           double eps, NormGradientMask mask) const {
    // The second centring takes out what was lost when the first mean was rounded.
    const Values deviation = center(center(x));
    const Values variance = affine(mean(times(deviation, deviation), 1), 1, static_cast<C>(eps));
    const Values inverse_deviation = elementwise(InverseDeviation{}, variance);
    return gradients(grad, times(deviation, inverse_deviation), inverse_deviation, weight, mask, false);
  }

 private:
  [[gnu::noinline]] static Values plus(const Values& a, const Values& b) { return a + b; }
  [[gnu::noinline]] static Values times(const Values& a, const Values& b) { return a * b; }
  [[gnu::noinline]] static Values total(const Values& x, const Shape& kept, const Shape& result, double divisor) {
    return dispatch<Values>(Sum{{kept, result}, divisor}, x);
  }
  [[gnu::noinline]] static Values repeat(const Values& x, const Shape& kept, const Shape& shape) {
    return dispatch<Values>(Expand{kept, shape}, x);
  }
  [[gnu::noinline]] static Values reshaped(const Values& x, const Shape& shape) {
    return dispatch<Values>(Reshape{shape}, x);
  }

  /// `sign` times each set's mean, in the shape `pooled`.
  [[gnu::noinline]] Values mean(const Values& x, double sign) const {
    const Index sets = sets_.pooled.numel() / sets_.group_size;
    const Index count = larger(shape_.numel() / larger(sets, 1), 1);
    Values shares = total(x, sets_.pooled, sets_.pooled, sign * static_cast<double>(count));
    if (sets_.group_size == 1) return shares;
    const Shape grouped{sets, sets_.group_size}, kept{sets, 1};
    return reshaped(repeat(total(reshaped(shares, grouped), kept, kept, 1), kept, grouped), sets_.pooled);
  }

  [[gnu::noinline]] Values center(const Values& x) const { return sets_.centered ? plus(x, mean(x, -1)) : x; }

  const NormSets& sets_;
  const Shape& shape_;
};

/// `x` in the type that it is computed in.
template <class T>
DynTensor<Compute<T>> widened(const DynTensor<T>& x) {
  if constexpr (Half<T>) {
    return cast<float>(x);
  } else {
    return x;
  }
}

template <class T>
NormGradients<T, any_layout> narrowed(const NormGradients<Compute<T>, any_layout>& gradients) {
  if constexpr (Half<T>) {
    return {gradients.input.defined() ? cast<T>(gradients.input) : DynTensor<T>(), gradients.weight, gradients.bias};
  } else {
    return gradients;
  }
}

template <class T>
[[gnu::noinline]] NormGradients<T, any_layout> norm_gradients_by_ops(const NormSets& sets, const DynTensor<T>& grad,
                                                                     const DynTensor<T>& x,
                                                                     const DynTensor<Compute<T>>& weight, double eps,
                                                                     NormGradientMask mask) {
  return narrowed<T>(NormFormula<Compute<T>>(sets, x.shape()).gradients(widened(grad), widened(x), weight, eps, mask));
}

}  // namespace weft::detail
