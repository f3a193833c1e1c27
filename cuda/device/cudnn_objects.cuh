#pragma once

// cuDNN's handle and descriptors, made from the values in libraries/cudnn_descriptors.hpp.

#include <cudnn.h>

#include <memory>
#include <string_view>

#include "libraries/cudnn_descriptors.hpp"
#include "runtime/streams.cuh"

namespace weft::detail::gpu::cudnn {

inline void check(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  cudaGetLastError();  // or the next launch would report it again
  fail("cuda", {call, " failed: ", cudnnGetErrorString(status), "."});
}

/// Like check, but a refusal to support the arguments gives false.
inline bool accepted(cudnnStatus_t status, std::string_view call) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, call);
  return true;
}

template <class Struct>
using Owned = std::unique_ptr<Struct, cudnnStatus_t (*)(Struct*)>;

template <class Struct>
Owned<Struct> create(cudnnStatus_t (*make)(Struct**), cudnnStatus_t (*destroy)(Struct*), std::string_view call) {
  Struct* made = nullptr;
  check(make(&made), call);
  return {made, destroy};
}

class Handle {
 public:
  explicit Handle(Device device) : owner_(create(cudnnCreate, cudnnDestroy, "cudnnCreate")) {
    check(cudnnSetStream(get(), stream(device)), "cudnnSetStream");
  }

  cudnnHandle_t get() const { return owner_.get(); }

 private:
  Owned<cudnnContext> owner_;
};

inline cudnnDataType_t native(DType type) {
  if (type == DType::f64) return CUDNN_DATA_DOUBLE;
  return type == DType::bf16 ? CUDNN_DATA_BFLOAT16 : type == DType::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

inline cudnnMathType_t native(ConvMath math) {
  if (math == ConvMath::tensor_cores) return CUDNN_TENSOR_OP_MATH;
  if (math == ConvMath::converting) return CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
  return math == ConvMath::fma ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

inline ConvMath from_native(cudnnMathType_t math) {
  for (const ConvMath known : {ConvMath::standard, ConvMath::tensor_cores, ConvMath::fma}) {
    if (native(known) == math) return known;
  }
  return ConvMath::converting;
}

inline Owned<cudnnTensorStruct> native(const TensorDescriptor& d) {
  auto tensor = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor, "cudnnCreateTensorDescriptor");
  check(cudnnSetTensorNdDescriptor(tensor.get(), native(d.type), d.rank, d.sizes.data(), d.strides.data()),
        "cudnnSetTensorNdDescriptor");
  return tensor;
}

inline Owned<cudnnFilterStruct> native(const FilterDescriptor& d) {
  auto filter = create(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor, "cudnnCreateFilterDescriptor");
  const cudnnTensorFormat_t format = d.format == TensorFormat::nhwc ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
  check(cudnnSetFilterNdDescriptor(filter.get(), native(d.type), format, d.rank, d.sizes.data()),
        "cudnnSetFilterNdDescriptor");
  return filter;
}

inline Owned<cudnnConvolutionStruct> native(const ConvDescriptor& d, ConvMath math) {
  auto conv =
      create(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor, "cudnnCreateConvolutionDescriptor");
  check(cudnnSetConvolutionNdDescriptor(conv.get(), d.input.rank - 2, d.padding.data(), d.stride.data(),
                                        d.dilation.data(), CUDNN_CROSS_CORRELATION, native(d.compute)),
        "cudnnSetConvolutionNdDescriptor");
  check(cudnnSetConvolutionGroupCount(conv.get(), d.groups), "cudnnSetConvolutionGroupCount");
  check(cudnnSetConvolutionMathType(conv.get(), native(math)), "cudnnSetConvolutionMathType");
  return conv;
}

inline Owned<cudnnPoolingStruct> native(const PoolDescriptor& d) {
  auto pooling = create(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor, "cudnnCreatePoolingDescriptor");
  const cudnnPoolingMode_t mode = d.mode == PoolMode::mean_with_padding ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                                                        : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  check(cudnnSetPoolingNdDescriptor(pooling.get(), mode, CUDNN_PROPAGATE_NAN, d.input.rank - 2, d.window.data(),
                                    d.padding.data(), d.stride.data()),
        "cudnnSetPoolingNdDescriptor");
  return pooling;
}

}  // namespace weft::detail::gpu::cudnn
