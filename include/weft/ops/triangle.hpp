#pragma once

#include <string_view>

#include "weft/ops/compare.hpp"
#include "weft/ops/ranges.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/slice.hpp"
#include "weft/ops/where.hpp"

// Triangles and diagonals of the matrices in the last two axes. Diagonal 0 is the main one, and 1 is the one above it.
namespace weft {
namespace detail {

template <class T, class L>
Tensor<T, DenseOf<L>> triangle(std::string_view op, const Tensor<T, L>& x, Index diagonal, bool lower) {
  if (x.rank() < 2) fail(op, {"'x' has shape ", x.shape(), ", expected at least 2 axes."});
  const Index rows = x.size(-2), columns = x.size(-1), offset = smaller(larger(diagonal, -rows), columns);
  const OnDevice beside(x.device());
  const auto [edge, column] = meshgrid(arange(offset, offset + rows), arange(columns));
  return where(lower ? column <= edge : edge <= column, x, 0);
}

}  // namespace detail

/// `x` with zeros above the given diagonal.
auto tril(const TensorLike auto& x, Index diagonal = 0) { return detail::triangle("tril", x, diagonal, true); }
/// `x` with zeros below the given diagonal.
auto triu(const TensorLike auto& x, Index diagonal = 0) { return detail::triangle("triu", x, diagonal, false); }

/// The main diagonal of a matrix, or the square matrix that has a vector as its diagonal.
template <Element T, LayoutPolicy Layout>
auto diag(const Tensor<T, Layout>& x) {
  using Result = Tensor<T, detail::StaticOr<contiguous, Layout>>;
  if (x.rank() != 1 && x.rank() != 2) detail::fail("diag", {"'x' has shape ", x.shape(), ", expected 1 or 2 axes."});
  const Index columns = x.size(-1), step = columns + 1;
  const OnDevice beside(x.device());
  if (x.rank() == 1) return Result(where(eye<bool>(columns), reshape(x, {columns}), 0));
  return Result(clone(slice(flatten(x), 0, 0, detail::smaller(x.size(0), columns) * step, step)));
}

/// The sum of the main diagonal of a matrix.
auto trace(const TensorLike auto& x) {
  if (x.rank() != 2) detail::fail("trace", {"'x' has shape ", x.shape(), ", expected 2 axes."});
  return sum(diag(x));
}

}  // namespace weft
