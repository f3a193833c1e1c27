#pragma once

#include "platform.cuh"
#include "weft/core/order.hpp"

namespace weft::detail::gpu {

/// Dense elements whose type is read at run time, so that a sort or a scan is compiled once for all types.
struct OrderedElements {
  void* data;
  DType dtype;

  explicit OrderedElements(const View& view) : data(pointer<void>(view)), dtype(view.dtype) {}

  /// Number is double for the floating types, and an integer of 64 bits for the others.
  template <class Number>
  WEFT_HOST_DEVICE Number get(Index at) const {
    if constexpr (Floating<Number>) {
      if (dtype == DType::f32) return as<f32>(at);
      if (dtype == DType::f64) return as<f64>(at);
      return dtype == DType::bf16 ? static_cast<float>(as<bf16>(at)) : static_cast<float>(as<f16>(at));
    } else {
      return static_cast<Number>(dtype == DType::i64 ? as<i64>(at) : dtype == DType::i32 ? as<i32>(at) : as<u8>(at));
    }
  }

  WEFT_HOST_DEVICE void set(Index at, double value) const {
    if (dtype == DType::f32) as<f32>(at) = static_cast<f32>(value);
    if (dtype == DType::f64) as<f64>(at) = value;
    if (dtype == DType::bf16) as<bf16>(at) = bf16(value);
    if (dtype == DType::f16) as<f16>(at) = f16(value);
  }
  /// For elements of int64_t.
  WEFT_HOST_DEVICE void set(Index at, std::uint64_t value) const { as<i64>(at) = static_cast<i64>(value); }

  WEFT_HOST_DEVICE i64 key(Index at) const { return is_floating(dtype) ? sort_key(get<double>(at)) : get<i64>(at); }

 private:
  template <class T>
  WEFT_HOST_DEVICE T& as(Index at) const {
    return static_cast<T*>(data)[at];
  }
};

}  // namespace weft::detail::gpu
