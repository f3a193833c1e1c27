#pragma once

#include <string_view>

#include "weft/float8/float8.hpp"
#include "weft/gpu/products.hpp"

namespace weft {
namespace detail {

/// A matrix of codes, with their values as bf16, which holds every float8 number exactly.
struct Float8Matrix {
  template <class Format>
  static Float8Matrix of(const DynTensor<u8>& codes, const DynTensor<float>& scale, Index columns) {
    const auto reciprocal = [](auto x) { return 1 / x; };
    return {decode_float8<Format, bf16>(codes, number_on(codes.device(), 1.0F)),
            map<float>(LayoutKind::contiguous, reciprocal, scale), columns, 1};
  }
  Float8Matrix transposed() const { return {values, unit, column_stride, row_stride}; }

  Tensor<bf16> values;
  /// The reciprocal of the scale.
  DynTensor<float> unit;
  Index row_stride, column_stride;
};

struct Unscale {
  template <class V>
  V operator()(auto sum, auto first, auto second, V addend) const {
    return convert<typename V::Lane>(sum * first * second) + addend;
  }
};

/// a (rows, depth) times b (depth, columns) plus `addend`, if that is defined, as a contiguous tensor of `shape`. As on
/// float8 hardware, the products are exact, they are summed in float, and the scales come last.
template <class T>
[[gnu::noinline]] DynTensor<T> scaled_product(const Shape& shape, Index rows, Index columns, Index depth,
                                              const Float8Matrix& a, const Float8Matrix& b,
                                              const DynTensor<T>& addend = {}) {
  const auto view = [](const Float8Matrix& m) {
    return kernels::InputMatrix<float>(m.values.data(), m.row_stride, m.column_stride).rounded(rounding_for<bf16>());
  };
  const DynTensor<float> sums = fresh<float>(shape, LayoutKind::contiguous);
  if (sums.device().is_cpu()) {
    kernels::gemm<float>({rows, columns, depth, {sums.data(), columns, 1}, view(a), view(b)});
  } else if (sums.device().is_cuda() && sums.numel() != 0) {
    const ProductShape product{
        {rows, a.row_stride, 0, columns}, {columns, 0, b.column_stride, 1}, {depth, a.column_stride, b.row_stride, 0}};
    gpu::table<gpu::Products>().multiply(product, DType::bf16, gpu_view(a.values), gpu_view(b.values), {},
                                         gpu_view(sums));
  }
  const DynTensor<T> term = addend.defined() ? addend : fresh_zeros<T>({}, LayoutKind::contiguous);
  return map<T>(LayoutKind::contiguous, Unscale{}, sums, repeated_to<float>(shape, a.unit),
                repeated_to<float>(shape, b.unit), repeated_to<T>(shape, term));
}

/// linear() on the e4m3 codes of x and the weight, which are all that it saves. The floating operands are there to
/// receive the gradients.
struct ScaledLinear {
  static constexpr std::string_view name = "float8_linear";
  static constexpr Saves saves = Saves::index_inputs;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  /// For backward. Forward has them as operands, so that a compiled graph knows what it reads.
  Tensor<float> x_scale, weight_scale;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& /*x*/, const DynTensor<T>& /*weight*/, const DynTensor<T>& bias,
                       const DynTensor<u8>& x_codes, const DynTensor<u8>& weight_codes, const DynTensor<float>& of_x,
                       const DynTensor<float>& of_weight) const {
    const LinearSizes n(x_codes.shape(), weight_codes.shape());
    return scaled_product<T>(n.result, n.rows, n.outputs, n.inputs, Float8Matrix::of<e4m3>(x_codes, of_x, n.inputs),
                             Float8Matrix::of<e4m3>(weight_codes, of_weight, n.inputs).transposed(), bias);
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& /*x*/, const DynTensor<T>& /*weight*/,
                const DynTensor<T>& /*bias*/, const DynTensor<u8>& x_codes, const DynTensor<u8>& weight_codes,
                const auto&... /*scales*/) const {
    if (is_differentiating()) {
      fail(name, {"its backward rounds the gradient, so it has no higher derivative and no jvp.\nUse plain weights."});
    }
    if (result.needs(2)) result.set(2, sum_to_size(grad, result.shape(2)));
    if (!result.needs(0) && !result.needs(1)) return;
    const LinearSizes n(x_codes.shape(), weight_codes.shape());
    const Tensor<float> scale = dynamic_scale<e5m2>(grad);
    const auto slope = Float8Matrix::of<e5m2>(encode_float8<e5m2>(grad, scale), scale, n.outputs);
    if (result.needs(0)) {
      result.set(0, scaled_product<T>(x_codes.shape(), n.rows, n.inputs, n.outputs, slope,
                                      Float8Matrix::of<e4m3>(weight_codes, weight_scale, n.inputs)));
    }
    if (result.needs(1)) {
      result.set(1, scaled_product<T>(weight_codes.shape(), n.outputs, n.inputs, n.rows, slope.transposed(),
                                      Float8Matrix::of<e4m3>(x_codes, x_scale, n.inputs)));
    }
  }
};

template <class T>
[[gnu::noinline]] DynTensor<T> scaled_linear(const DynTensor<T>& x, const DynTensor<T>& weight,
                                             const DynTensor<T>& bias) {
  const ScaledLinear op{dynamic_scale<e4m3>(x), dynamic_scale<e4m3>(weight)};
  return dispatch<DynTensor<T>>(op, x, weight, bias, encode_float8<e4m3>(x, op.x_scale),
                                encode_float8<e4m3>(weight, op.weight_scale), op.x_scale, op.weight_scale);
}

}  // namespace detail

/// A wrapper subclass for training with dynamic scaling: `Model<Params<float, wrapper<Float8Training>>>`. It keeps its
/// value in full. As the weight of linear() it has the input and itself rounded to e4m3, and the output's gradient to
/// e5m2, each with a scale made afresh. To every other op it is a plain tensor.
struct Float8Training {
  static constexpr std::string_view name = "Float8Training";
  static constexpr bool plain_results = true;

  template <class T>
  struct Parts {
    Tensor<T> master;
    WEFT_FIELDS(Parts, master);
  };

  template <class T>
  static Parts<T> from_plain(const DynTensor<T>& x) {
    return {to_layout<contiguous>(x)};
  }
  template <class T>
  static Tensor<T> to_plain(const Parts<T>& parts) {
    return parts.master.detach();
  }

  static auto rule(const Op auto& op, const auto&... operands) {
    return on_plain_values<Float8Training>(op, operands...);
  }

  template <class T>
  static DynTensor<T> rule(const detail::Linear& /*op*/, const detail::PlainValued auto& x,
                           const Tensor<T, wrapper<Float8Training>>& weight, const detail::PlainValued auto& bias) {
    return detail::scaled_linear<T>(detail::erased(x), detail::erased(weight), detail::erased(bias));
  }
};

}  // namespace weft
