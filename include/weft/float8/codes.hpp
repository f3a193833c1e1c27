#pragma once

#include <cstdint>
#include <limits>

#include "weft/cpu/dense_vector.hpp"
#include "weft/cpu/thread_pool.hpp"
#include "weft/float8/scalar.hpp"
#include "weft/tensor/op.hpp"

// Between tensors of numbers and tensors of float8 codes, which are bytes. Nothing here is recorded.
namespace weft {
namespace detail {

/// The code of x * scale, which is rounded to float and clamped to `limit` first. NaN stays.
template <class Format>
struct EncodeFloat8 {
  float scale, limit;

  template <class Lane, int N>
  [[gnu::always_inline]] kernels::Vec<u8, N> operator()(kernels::Vec<Lane, N> x) const {
    using Floats = kernels::Vec<float, N>;
    const Floats clamped = max(Floats(-limit), min(Floats(limit), kernels::convert<float>(x) * scale));
    const kernels::Vec<std::uint32_t, N> codes =
        Format::Format::template narrow<kernels::Native<std::uint32_t, N>>(clamped.raw);
    return kernels::convert<u8>(kernels::convert<std::uint16_t>(codes));
  }
};

/// The value of a code, over `scale`.
template <class Format, class T>
struct DecodeFloat8 {
  float scale;

  template <int N>
  [[gnu::always_inline]] kernels::Vec<Compute<T>, N> operator()(kernels::Vec<u8, N> codes) const {
    // By two steps, as g++ converts lane by lane otherwise.
    const auto wide = kernels::convert<std::uint32_t>(kernels::convert<std::uint16_t>(codes));
    const kernels::Vec<float, N> value = Format::Format::template widen<kernels::Native<float, N>>(wide.raw);
    return kernels::convert<Compute<T>>(value) / scale;
  }
};

/// The largest magnitude in `x`, or NaN if it holds one.
template <class T>
[[gnu::noinline]] double largest_magnitude(const DynTensor<T>& x) {
  constexpr Index block = 1 << 14;
  const Ref<Body> packed = is_dense(x.layout()) ? handle(x) : lying_as(x, LayoutKind::contiguous);
  const T* const data = reinterpret_cast<const T*>(packed->data());
  const Index size = x.numel();
  const Array<double> peaks(ceil_div(size, block));
  parallel_for(peaks.size(), 4, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k)
      peaks[k] = kernels::dense_peak(data + k * block, smaller(block, size - k * block));
  });
  return kernels::dense_peak(peaks.begin(), peaks.size());
}

/// The scale that takes the largest magnitude in `x` to the format's largest value. An infinity gives 0 and a NaN
/// gives NaN, and with either every element reads as NaN.
template <class Format, class T>
float dynamic_scale(const DynTensor<T>& x) {
  if (x.device().is_meta()) return 1;
  const double peak = largest_magnitude(x);
  return static_cast<float>(static_cast<double>(Format::max()) / (peak < 1e-12 ? 1e-12 : peak));
}

template <class Format, class T>
[[gnu::noinline]] Tensor<u8> encode_float8(const DynTensor<T>& x, float scale, float limit = Format::max()) {
  return Tensor<u8>(map<u8>(LayoutKind::contiguous, EncodeFloat8<Format>{scale, limit}, x));
}

template <class Format, class T>
[[gnu::noinline]] Tensor<T> decode_float8(const DynTensor<u8>& codes, float scale) {
  return Tensor<T>(map<T>(LayoutKind::contiguous, DecodeFloat8<Format, T>{scale}, codes));
}

}  // namespace detail

/// `Format(x).bits` for each element, with no scale: what PyTorch's cast to that type stores.
template <Float8Scalar Format, Floating T, LayoutPolicy Layout>
Tensor<u8> float8_codes(const Tensor<T, Layout>& x) {
  return detail::encode_float8<Format, T>(to_layout<any_layout>(x), 1, std::numeric_limits<float>::infinity());
}

}  // namespace weft
