#pragma once

#include "kernels/integer_product.cuh"
#include "libraries/attention.cuh"
#include "libraries/convolution.cuh"
#include "weft/gpu/products.hpp"

namespace weft::detail::gpu {

struct DeviceProducts final : Products {
  void multiply(const ProductShape& shape, DType factors, const View& a, const View& b, const View& bias,
                const View& result) override {
    if (is_floating(factors)) return multiply_floating(shape, factors, a, b, bias, result);
    multiply_integers(shape, a, b, result);
  }

  void convolve(ConvPass pass, const ConvSizes& sizes, DType factors, const View& input, const View& weight,
                const View& output, const View& bias) override {
    convolve_on_cudnn(pass, sizes, factors, input, weight, output, bias);
  }

  void attend(const AttentionProblem& problem, const View& output, const View& statistics) override {
    attention::forward(problem, output, statistics);
  }

  void attend_backward(const AttentionProblem& problem, const View& grad, const View& statistics,
                       const AttentionGradients& gradients) override {
    attention::backward(problem, grad, statistics, gradients);
  }

  void causal_mask(const View& mask) override {
    for_each_index(mask.device, mask.shape.numel(), FillCausalMask{pointer<bool>(mask), mask.shape[-1]});
  }

  void dropout_factors(const AttentionDropout& dropout, const View& factors) override {
    const Index queries = factors.shape[-2], keys = factors.shape[-1];
    visit_compute_type(factors.dtype, [&]<class Real>(Real) {
      for_each_index(factors.device, factors.shape.numel(),
                     FillWeightDropout<Real>{pointer<Real>(factors), {dropout, queries, keys}, keys});
    });
  }
};

inline const Install<Products, DeviceProducts> install_products;

}  // namespace weft::detail::gpu
