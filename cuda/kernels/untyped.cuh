#pragma once

#include "platform.cuh"

// Single elements of a type that is known only at run time, for the small arrays that do not merit a kernel for each.
namespace weft::detail::gpu::linewise {

[[gnu::noinline]] WEFT_DEVICE inline double load_floating(const void* data, DType dtype, Index at) {
  if (dtype == DType::f32) return static_cast<const f32*>(data)[at];
  if (dtype == DType::f64) return static_cast<const f64*>(data)[at];
  if (dtype == DType::bf16) return static_cast<float>(static_cast<const bf16*>(data)[at]);
  return static_cast<float>(static_cast<const f16*>(data)[at]);
}

template <class V>
[[gnu::noinline]] WEFT_DEVICE void store_as(void* data, DType dtype, Index at, V value) {
  const auto put = [&]<class T>(T* elements) { elements[at] = static_cast<T>(value); };
  if (dtype == DType::f32) put(static_cast<f32*>(data));
  if (dtype == DType::f64) put(static_cast<f64*>(data));
  if (dtype == DType::bf16) put(static_cast<bf16*>(data));
  if (dtype == DType::f16) put(static_cast<f16*>(data));
  if constexpr (std::integral<V>) {
    if (dtype == DType::i64) put(static_cast<i64*>(data));
    if (dtype == DType::i32) put(static_cast<i32*>(data));
    if (dtype == DType::u8) put(static_cast<u8*>(data));
    if (dtype == DType::boolean) put(static_cast<bool*>(data));
  }
}

}  // namespace weft::detail::gpu::linewise
