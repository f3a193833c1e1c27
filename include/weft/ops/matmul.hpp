#pragma once

#include <string_view>

#include "weft/ops/contraction.hpp"
#include "weft/ops/operands.hpp"

// Matrix products. Operands may have any layout and are read where they lie; the result is contiguous.
namespace weft {
namespace detail {

/// Leading axes are labelled by their place in the result. One that is broadcast gets no label, so its gradient sums.
[[gnu::noinline]] inline Labels matmul_labels(std::string_view op, const Shape& a, const Shape& b) {
  if (a.empty() || b.empty()) {
    fail(op, {"got shapes ", a, " and ", b, ", expected at least one axis each.\nUse * to multiply by a scalar."});
  }
  const Index b_depth = b[larger(b.rank() - 2, 0)];
  if (a.back() != b_depth) {
    fail(op, {"'a' has shape ", a, " and 'b' has shape ", b, ", expected as many columns in 'a' (", a.back(),
              ") as rows in 'b' (", b_depth, ")."});
  }
  const int leading = static_cast<int>(larger(larger(a.rank(), b.rank()) - 2, 0));
  Labels labels;
  for (int place = 0; place < leading; ++place) {
    const int in_a = place - leading + a.rank() - 2, in_b = place - leading + b.rank() - 2;
    const Index a_size = in_a < 0 ? 1 : a[in_a], b_size = in_b < 0 ? 1 : b[in_b];
    if (a_size != b_size && a_size != 1 && b_size != 1) {
      fail(op, {"'a' has shape ", a, " and 'b' has shape ", b, ", expected leading sizes that match or are 1."});
    }
    if (in_a >= 0) labels.a.push_back(a_size == 1 ? no_label : place);
    if (in_b >= 0) labels.b.push_back(b_size == 1 ? no_label : place);
    labels.result.push_back(a_size == 1 && b_size == 1 ? no_label : place);
  }
  constexpr Index row = max_rank, depth = row + 1, column = row + 2;
  if (a.rank() > 1) {
    labels.a.push_back(row);
    labels.result.push_back(row);
  }
  labels.a.push_back(depth);
  labels.b.push_back(depth);
  if (b.rank() > 1) {
    labels.b.push_back(column);
    labels.result.push_back(column);
  }
  return labels;
}

[[gnu::noinline]] inline void check_operand_ranks(std::string_view op, const Shape& a, const Shape& b, int a_rank,
                                                  int b_rank) {
  if (a.rank() == a_rank && b.rank() == b_rank) return;
  fail(op, {"'a' has shape ", a, " and 'b' has shape ", b, ", expected ranks ", a_rank, " and ", b_rank, "."});
}

template <class T, class... Others>
constexpr bool require_products() {
  constexpr bool numbers = Numeric<T>;
  static_assert(numbers, "weft: a bool tensor has no products. Convert it with cast<float>(x).");
  if constexpr (numbers) return require_same_elements<T, Others...>();
  return false;
}

template <class T, class A, class U, class B>
Tensor<T, StaticOr<contiguous, A, B>> checked_product(const Labels& labels, const Tensor<T, A>& a,
                                                      const Tensor<U, B>& b) {
  if constexpr (require_products<T, U>()) {
    return dispatch<Tensor<T, StaticOr<contiguous, A, B>>>(Contraction{labels}, a, b);
  } else {
    return {};
  }
}

}  // namespace detail

/// (..., M, K) times (..., K, N) gives (..., M, N), and the leading axes broadcast. An `a` with one axis is a row and a
/// `b` with one axis a column, and the result then lacks M or N.
auto matmul(const TensorLike auto& a, const TensorLike auto& b) {
  return detail::checked_product(detail::matmul_labels("matmul", a.shape(), b.shape()), a, b);
}

/// (M, K) times (K, N).
auto mm(const TensorLike auto& a, const TensorLike auto& b) {
  detail::check_operand_ranks("mm", a.shape(), b.shape(), 2, 2);
  return detail::checked_product(detail::matmul_labels("mm", a.shape(), b.shape()), a, b);
}

/// (M, K) times (K).
auto mv(const TensorLike auto& a, const TensorLike auto& b) {
  detail::check_operand_ranks("mv", a.shape(), b.shape(), 2, 1);
  return detail::checked_product(detail::matmul_labels("mv", a.shape(), b.shape()), a, b);
}

/// (B, M, K) times (B, K, N), without broadcasting.
auto bmm(const TensorLike auto& a, const TensorLike auto& b) {
  detail::check_operand_ranks("bmm", a.shape(), b.shape(), 3, 3);
  detail::check_shape("bmm", "b", b.shape(), b.shape().with(0, a.shape()[0]), "Use matmul to broadcast.");
  return detail::checked_product(detail::matmul_labels("bmm", a.shape(), b.shape()), a, b);
}

/// The sum of a[k] * b[k], as a tensor with no axes.
auto dot(const TensorLike auto& a, const TensorLike auto& b) {
  detail::check_operand_ranks("dot", a.shape(), b.shape(), 1, 1);
  detail::check_shape("dot", "b", b.shape(), a.shape());
  return detail::checked_product({{0}, {0}, {}}, a, b);
}

/// a[i] * b[j]: (M) and (N) give (M, N).
auto outer(const TensorLike auto& a, const TensorLike auto& b) {
  detail::check_operand_ranks("outer", a.shape(), b.shape(), 1, 1);
  return detail::checked_product({{0}, {1}, {0, 1}}, a, b);
}

}  // namespace weft
