#pragma once

#include <string_view>

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/where.hpp"

// A matrix product with a term added, for floating elements.
namespace weft {

struct AddmmOptions {
  double beta = 1, alpha = 1;
};

namespace detail {

template <class T, class L>
auto add_product(std::string_view op, const Tensor<T, L>& x, const TensorLike auto& product,
                 const AddmmOptions& options) {
  lined_up(op, x.shape(), product.shape());
  auto term = to_dense(x, LayoutKind::contiguous);
  // A beta of 0 drops NaN too.
  if (options.beta != 1)
    term = options.beta == 0 ? where(scalar_tensor<bool>(false, x.device()), term, 0) : term * options.beta;
  return (options.alpha == 1 ? product : product * options.alpha) + Tensor<T, StaticOr<contiguous, L>>(term);
}

}  // namespace detail

/// beta * x + alpha * mm(a, b). `x` broadcasts to the product.
auto addmm(const TensorLike auto& x, const TensorLike auto& a, const TensorLike auto& b,
           const AddmmOptions& options = {}) {
  return detail::add_product("addmm", x, mm(a, b), options);
}

/// beta * x + alpha * bmm(a, b). `x` broadcasts to the product.
auto baddbmm(const TensorLike auto& x, const TensorLike auto& a, const TensorLike auto& b,
             const AddmmOptions& options = {}) {
  return detail::add_product("baddbmm", x, bmm(a, b), options);
}

}  // namespace weft
