#pragma once

#include "platform.cuh"

namespace weft::detail::gpu {

/// Writes numbers to contiguous elements whose type is known at run time, as by static_cast.
class NumberSink {
 public:
  explicit NumberSink(const View& view) : data_(pointer<void>(view)), dtype_(view.dtype) {}

  template <class Number>
  WEFT_DEVICE void set(Index at, Number value) const {
    switch (dtype_) {
      case DType::f32:
        return set_as<f32>(at, value);
      case DType::f64:
        return set_as<f64>(at, value);
      case DType::bf16:
        return set_as<bf16>(at, value);
      case DType::f16:
        return set_as<f16>(at, value);
      case DType::i64:
        return set_as<i64>(at, value);
      case DType::i32:
        return set_as<i32>(at, value);
      case DType::u8:
        return set_as<u8>(at, value);
      case DType::boolean:
        return set_as<bool>(at, value != 0);
    }
  }

  /// `value` as a floating element would hold it.
  template <class Real>
  WEFT_DEVICE Real rounded(Real value) const {
    if (dtype_ == DType::bf16) return static_cast<float>(bf16(value));
    return dtype_ == DType::f16 ? static_cast<float>(f16(value)) : value;
  }

 private:
  template <class T, class Number>
  WEFT_DEVICE void set_as(Index at, Number value) const {
    static_cast<T*>(data_)[at] = static_cast<T>(value);
  }

  void* data_;
  DType dtype_;
};

}  // namespace weft::detail::gpu
