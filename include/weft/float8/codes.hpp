#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <string_view>

#include "weft/cpu/dense_vector.hpp"
#include "weft/cpu/thread_pool.hpp"
#include "weft/float8/scalar.hpp"
#include "weft/tensor/gpu_norm.hpp"
#include "weft/tensor/op.hpp"

// Between tensors of numbers and tensors of float8 codes, which are bytes. Autograd records nothing here.
namespace weft {
namespace detail {

/// The code of x * scale, which is rounded to float and clamped to `limit` first. NaN stays.
template <class Format>
struct EncodeFloat8 {
  float limit;

  template <class Floats>
  [[gnu::always_inline]] auto operator()(auto x, Floats scale) const {
    return code_of(max(Floats(-limit), min(Floats(limit), convert<float>(x) * scale)));
  }

  template <int N>
  [[gnu::always_inline]] static kernels::Vec<u8, N> code_of(kernels::Vec<float, N> x) {
    const kernels::Vec<std::uint32_t, N> codes =
        Format::Format::template narrow<kernels::Native<std::uint32_t, N>>(x.raw);
    return kernels::convert<u8>(kernels::convert<std::uint16_t>(codes));
  }
  static auto code_of(gpu::formulas::Traced<float> x) {
    using gpu::formulas::Operation;
    return gpu::formulas::Traced<u8>::of(std::same_as<Format, e4m3> ? Operation::to_e4m3 : Operation::to_e5m2,
                                         x.number);
  }
};

/// The value of a code, over `scale`.
template <class Format, class T>
struct DecodeFloat8 {
  [[gnu::always_inline]] auto operator()(auto codes, auto scale) const {
    return convert<Compute<T>>(value_of(codes)) / convert<Compute<T>>(scale);
  }

  template <int N>
  [[gnu::always_inline]] static kernels::Vec<float, N> value_of(kernels::Vec<u8, N> codes) {
    // By two steps, as g++ converts lane by lane otherwise.
    const auto wide = kernels::convert<std::uint32_t>(kernels::convert<std::uint16_t>(codes));
    return Format::Format::template widen<kernels::Native<float, N>>(wide.raw);
  }
  static auto value_of(gpu::formulas::Traced<u8> codes) {
    using gpu::formulas::Operation;
    return gpu::formulas::Traced<float>::of(std::same_as<Format, e4m3> ? Operation::from_e4m3 : Operation::from_e5m2,
                                            codes.number);
  }
};

/// The scale that takes `peak` to the format's largest value.
struct ScaleForPeak {
  double largest;

  template <class V>
  auto operator()(V peak) const {
    return convert<float>(largest / max(V(1e-12), peak));
  }
};

/// One number with no axes. Scales are such tensors, so that the host need not wait for a GPU to learn them.
template <class T>
[[gnu::noinline]] Tensor<T> number_on(Device device, T value) {
  Tensor<T> result(allocate(dtype_of<T>, {}, LayoutKind::contiguous, device));
  fill_elements(body(result), &value);
  return result;
}

/// `x` broadcast to `shape`, for map().
template <class T>
[[gnu::noinline]] DynTensor<T> repeated_to(const Shape& shape, const TensorBase& x) {
  const Strides strides = broadcast_strides("float8", x.shape(), body(x).strides, shape);
  return DynTensor<T>(view_of(body(x), shape, strides, LayoutKind::strided));
}

/// The largest magnitude in `x`, or NaN if it holds one.
template <class T>
[[gnu::noinline]] Tensor<double> largest_magnitude(const DynTensor<T>& x) {
  if (x.device().is_meta()) return number_on<double>(x.device(), 0);
  const Ref<Body> packed = is_dense(x.layout()) ? handle(x) : lying_as(x, LayoutKind::contiguous);
  if (is_on_gpu(*packed)) return Tensor<double>(norm_on_gpu(*packed, std::numeric_limits<double>::infinity()));
  constexpr Index block = 1 << 14;
  const T* const data = reinterpret_cast<const T*>(packed->data());
  const Index size = x.numel();
  const Array<double> peaks(ceil_div(size, block));
  parallel_for(peaks.size(), 4, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k)
      peaks[k] = kernels::dense_peak(data + k * block, smaller(block, size - k * block));
  });
  return number_on(x.device(), kernels::dense_peak(peaks.begin(), peaks.size()));
}

/// The same as an op, which a compiled graph can put off.
struct LargestMagnitude {
  static constexpr std::string_view name = "largest_magnitude";
  static constexpr bool differentiable = false, runs_on_meta = true, runs_on_gpu = true;

  template <class T>
  DynTensor<double> forward(const DynTensor<T>& x) const {
    return largest_magnitude(x);
  }
};

/// The scale that takes the largest magnitude in `x` to the format's largest value. An infinity gives 0 and a NaN
/// gives NaN, and with either every element reads as NaN.
template <class Format, class T>
[[gnu::noinline]] Tensor<float> dynamic_scale(const DynTensor<T>& x) {
  const auto peak = dispatch<DynTensor<double>>(LargestMagnitude{}, x);
  return Tensor<float>(map<float>(LayoutKind::contiguous, ScaleForPeak{Format::max()}, peak));
}

template <class Format, class T>
[[gnu::noinline]] Tensor<u8> encode_float8(const DynTensor<T>& x, const Tensor<float>& scale,
                                           float limit = Format::max()) {
  return Tensor<u8>(
      map<u8>(LayoutKind::contiguous, EncodeFloat8<Format>{limit}, x, repeated_to<float>(x.shape(), scale)));
}

template <class Format, class T>
[[gnu::noinline]] Tensor<T> decode_float8(const DynTensor<u8>& codes, const Tensor<float>& scale) {
  return Tensor<T>(
      map<T>(LayoutKind::contiguous, DecodeFloat8<Format, T>{}, codes, repeated_to<float>(codes.shape(), scale)));
}

}  // namespace detail

/// `Format(x).bits` for each element, with no scale: what PyTorch's cast to that type stores.
template <Float8Scalar Format, Floating T, LayoutPolicy Layout>
Tensor<u8> float8_codes(const Tensor<T, Layout>& x) {
  return detail::encode_float8<Format, T>(to_layout<any_layout>(x), detail::number_on(x.device(), 1.0F),
                                          std::numeric_limits<float>::infinity());
}

}  // namespace weft
