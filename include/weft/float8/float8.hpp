#pragma once

#include <limits>
#include <string_view>

#include "weft/float8/codes.hpp"
#include "weft/float8/stored_linear.hpp"
#include "weft/tensor/rules.hpp"

namespace weft {

template <Float8Scalar Format>
struct Float8;

namespace detail {

/// An operand that is a plain tensor, or stands for one.
template <class X>
concept PlainValued = !WrappedResults<typename X::layout_type>;

template <class Subclass, class T>
PartsOf<Subclass, T> float8_parts(const Tensor<u8>& codes, const Tensor<float>& scale) {
  if constexpr (std::same_as<Subclass, Float8<e4m3>>) return {codes, {}, scale, {}};
  return {{}, codes, scale, {}};
}

inline float checked_float8_scale(std::string_view op, double scale) {
  if (!(scale >= std::numeric_limits<float>::min() && scale <= std::numeric_limits<float>::max())) {
    fail(op, {"'scale' is ", scale, ", expected a positive number in float's range."});
  }
  return static_cast<float>(scale);
}

}  // namespace detail

/// A wrapper subclass that stores a byte for each element, and one scale: an element is Format(code) / scale. Ops on it
/// give plain tensors, and gradients pass as if it did not round.
template <Float8Scalar Format>
struct Float8 {
  static constexpr std::string_view name = std::same_as<Format, e4m3> ? "Float8<e4m3>" : "Float8<e5m2>";
  static constexpr bool plain_results = true;

  template <class T>
  struct Parts {
    /// The codes, in the one of these that is named after Format. So a stored tensor cannot be read as the other.
    Tensor<u8> e4m3_codes, e5m2_codes;
    Tensor<float> scale;
    /// In place of those, for a tensor that from_plain did not round.
    Tensor<T> exact;
    WEFT_FIELDS(Parts, e4m3_codes, e5m2_codes, scale, exact);

    const Tensor<u8>& codes() const { return std::same_as<Format, e4m3> ? e4m3_codes : e5m2_codes; }
    Shape shape() const { return exact.defined() ? exact.shape() : codes().shape(); }
  };

  /// This is how a module stores its parameters. Vectors, such as biases and the gains of norms, stay exact: rounding
  /// them would cost accuracy and save next to nothing.
  template <class T>
  static Parts<T> from_plain(const DynTensor<T>& x) {
    if (x.rank() < 2) return {{}, {}, {}, clone(to_layout<contiguous>(x))};
    const Tensor<float> scale = detail::dynamic_scale<Format>(x);
    return detail::float8_parts<Float8, T>(detail::encode_float8<Format>(x, scale), scale);
  }

  template <class T>
  static Tensor<T> to_plain(const Parts<T>& parts) {
    if (parts.exact.defined()) return clone(parts.exact);
    return detail::decode_float8<Format, T>(parts.codes(), parts.scale);
  }

  static auto rule(const Op auto& op, const auto&... operands) { return on_plain_values<Float8>(op, operands...); }

  template <class T>
  static DynTensor<T> rule(const detail::Linear& op, const detail::PlainValued auto& x,
                           const Tensor<T, wrapper<Float8>>& weight, const detail::PlainValued auto& bias) {
    return dispatch<DynTensor<T>>(detail::StoredLinear<Float8, Format>{op}, detail::erased(x),
                                  DynTensor<T>(detail::handle(weight)), detail::erased(bias));
  }
};

namespace detail {

template <class Format, class T>
Tensor<T, wrapper<Float8<Format>>> quantize(const DynTensor<T>& x, const Tensor<float>& scale) {
  using S = Float8<Format>;
  return Tensor<T, wrapper<S>>(recode<T>(
      x, [&] { return unrecorded_wrapper<S, T>(float8_parts<S, T>(encode_float8<Format>(x, scale), scale)); }));
}

}  // namespace detail

/// `x` rounded to Format, with the scale that takes its largest magnitude to the format's largest value.
template <Float8Scalar Format, Floating T, LayoutPolicy Layout>
Tensor<T, wrapper<Float8<Format>>> to_float8(const Tensor<T, Layout>& x) {
  const DynTensor<T> plain = to_layout<any_layout>(x);
  return detail::quantize<Format>(plain, detail::dynamic_scale<Format>(plain));
}

/// The same with a scale of your own. What is then too large saturates, in either format.
template <Float8Scalar Format, Floating T, LayoutPolicy Layout>
Tensor<T, wrapper<Float8<Format>>> to_float8(const Tensor<T, Layout>& x, double scale) {
  return detail::quantize<Format, T>(to_layout<any_layout>(x),
                                     detail::number_on(x.device(), detail::checked_float8_scale("to_float8", scale)));
}

/// The tensor whose elements are Format::from_bits(code) / scale. It shares the memory of contiguous `codes`.
template <Float8Scalar Format, Floating T = float, LayoutPolicy Layout>
Tensor<T, wrapper<Float8<Format>>> from_float8_codes(const Tensor<u8, Layout>& codes, double scale = 1) {
  using S = Float8<Format>;
  return wrap<S>(detail::float8_parts<S, T>(
      to_layout<contiguous>(codes),
      detail::number_on(codes.device(), detail::checked_float8_scale("from_float8_codes", scale))));
}

/// The values that `x` stands for, as a contiguous tensor.
template <Floating T, class Format>
Tensor<T> dequantize(const Tensor<T, wrapper<Float8<Format>>>& x) {
  return to_layout<contiguous>(x);
}

}  // namespace weft
