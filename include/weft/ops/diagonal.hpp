#pragma once

#include <string_view>

#include "weft/ops/slice.hpp"

// Viewing a diagonal and laying one into zeros, which are each other's derivative.
namespace weft {
namespace detail {

/// The elements whose position along `columns` is `offset` more than along `rows`.
struct DiagonalLine {
  Index offset;
  int rows, columns;

  [[gnu::noinline]] static DiagonalLine checked(std::string_view op, int rank, Index offset, Index first,
                                                Index second) {
    const DiagonalLine line{offset, wrap_axis(op, first, rank), wrap_axis(op, second, rank)};
    if (line.rows == line.columns) fail(op, {"got axes ", first, " and ", second, ", expected two different ones."});
    return line;
  }

  [[gnu::noinline]] Ref<Body> view(Body& x) const {
    const Index shift = smaller(larger(offset, -x.shape[rows]), x.shape[columns]);
    const Index row = larger(-shift, 0), column = larger(shift, 0);
    const Index length = smaller(x.shape[rows] - row, x.shape[columns] - column);
    Shape shape, strides;
    for (int axis = 0; axis < x.shape.rank(); ++axis) {
      if (axis == rows || axis == columns) continue;
      shape.push_back(x.shape[axis]);
      strides.push_back(x.strides[axis]);
    }
    shape.push_back(length);
    strides.push_back(x.strides[rows] + x.strides[columns]);
    const Index start = shape.numel() == 0 ? 0 : row * x.strides[rows] + column * x.strides[columns];
    return view_of(x, shape, strides, LayoutKind::strided, start);
  }
};

struct DiagEmbed;

struct DiagonalView {
  static constexpr std::string_view name = "diagonal";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  DiagonalLine line;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return DynTensor<T>(line.view(body(x)));
  }

  template <class T, class Adjoint = DiagEmbed>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(Adjoint{line, result.shape(0)}, grad));
  }
};

struct DiagEmbed {
  static constexpr std::string_view name = "diag_embed";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  DiagonalLine line;
  Shape shape;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    DynTensor<T> result = fresh_zeros<T>(shape);
    copy_elements(*line.view(body(result)), body(x));
    return result;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(DiagonalView{line}, grad));
  }
};

[[gnu::noinline]] inline DiagEmbed embedding_diagonal(const Shape& x, Index offset, Index first, Index second) {
  constexpr std::string_view op = DiagEmbed::name;
  constexpr Index most = Index{1} << 60;
  const int last = existing_axis(op, x, -1);
  if (offset < -most || offset > most) fail(op, {"'offset' is ", offset, ", expected one that fits in memory."});
  const DiagonalLine line = DiagonalLine::checked(op, x.rank() + 1, offset, first, second);
  const Index side = x[last] + larger(offset, -offset);
  Shape shape;
  for (int axis = 0, source = 0; axis <= x.rank(); ++axis) {
    shape.push_back(axis == line.rows || axis == line.columns ? side : x[source++]);
  }
  check_sizes(op, shape);
  return {line, shape};
}

}  // namespace detail

/// A view without axes `first` and `second`, whose new last axis runs along their diagonal. An `offset` of 1 picks the
/// one above the main diagonal.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::ViewOf<Layout>> diagonal(const Tensor<T, Layout>& x, Index offset = 0, Index first = 0,
                                           Index second = 1) {
  const detail::DiagonalView op{detail::DiagonalLine::checked("diagonal", x.rank(), offset, first, second)};
  return dispatch<DynTensor<T>>(op, x);
}

/// Square matrices in axes `first` and `second`, with the last axis of `x` on a diagonal and zeros elsewhere.
template <Element T, LayoutPolicy Layout>
auto diag_embed(const Tensor<T, Layout>& x, Index offset = 0, Index first = -2, Index second = -1) {
  using Result = Tensor<T, detail::StaticOr<contiguous, Layout>>;
  return dispatch<Result>(detail::embedding_diagonal(x.shape(), offset, first, second), x);
}

}  // namespace weft
