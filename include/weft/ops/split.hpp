#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "weft/core/checks.hpp"
#include "weft/ops/cat.hpp"

// Cutting an axis into views. With a static count the result is a std::array: `auto [a, b] = chunk<2>(x, 1)`.
namespace weft {
namespace detail {

/// One node for all the pieces, so that backward joins their gradients once rather than padding each with zeros.
struct Split {
  static constexpr std::string_view name = "split";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  std::vector<Window> windows;

  template <class T>
  std::vector<DynTensor<T>> forward(const DynTensor<T>& x) const {
    std::vector<DynTensor<T>> pieces;
    for (const Window& window : windows) pieces.push_back(DynTensor<T>(window.view(body(x))));
    return pieces;
  }

  template <class T>
  void backward(InputGrads& result, const std::vector<DynTensor<T>>& grads) const {
    result.set(0, dispatch<DynTensor<T>>(Cat{windows, result.shape(0), result.layout(0)}, grads));
  }
};

/// `count` pieces of `size`, the last taking what is left.
[[gnu::noinline]] inline Split even_split(const Shape& shape, int axis, Index size, Index count, bool drops_axis) {
  Split op;
  for (Index k = 0; k < count; ++k) {
    op.windows.push_back({axis, k * size, smaller(size, shape[axis] - k * size), 1, drops_axis});
  }
  return op;
}

template <class L, class T>
std::vector<Tensor<T, ViewOf<L>>> split_views(const Split& op, const Tensor<T, L>& x) {
  return dispatch<std::vector<Tensor<T, ViewOf<L>>>>(op, x);
}

template <std::size_t count, class X>
std::array<X, count> exactly(std::string_view op, const std::vector<X>& pieces) {
  if (pieces.size() != count) fail(op, {"the axis gives ", pieces.size(), " pieces, expected ", count, "."});
  std::array<X, count> result;
  for (std::size_t k = 0; k < count; ++k) result[k] = pieces[k];
  return result;
}

}  // namespace detail

/// Pieces of `size` along `axis`. The last may be shorter.
template <Element T, LayoutPolicy Layout>
auto split(const Tensor<T, Layout>& x, Index size, Index axis = 0) {
  const int along = detail::existing_axis("split", x.shape(), axis);
  const Index length = x.shape()[along];
  if (size < (length == 0 ? 0 : 1)) detail::fail("split", {"'size' is ", size, ", expected 1 or more."});
  const Index count = length == 0 ? 1 : (length - 1) / size + 1;
  return detail::split_views(detail::even_split(x.shape(), along, size, count, false), x);
}

/// Pieces of the given `sizes`, which add up to the size of `axis`.
template <Element T, LayoutPolicy Layout>
auto split(const Tensor<T, Layout>& x, const std::vector<Index>& sizes, Index axis = 0) {
  const int along = detail::existing_axis("split", x.shape(), axis);
  detail::Split op;
  Index start = 0;
  bool fits = true;
  for (const Index size : sizes) {
    fits &= size >= 0 && size <= x.shape()[along] - start;
    op.windows.push_back({along, start, size});
    if (fits) start += size;
  }
  if (!fits || start != x.shape()[along]) {
    detail::fail("split", {"'sizes' does not fit shape ", x.shape(), ", expected sizes of 0 or more that add up to ",
                           x.shape()[along], "."});
  }
  return detail::split_views(op, x);
}
template <Element T, LayoutPolicy Layout>
auto split(const Tensor<T, Layout>& x, std::initializer_list<Index> sizes, Index axis = 0) {
  return split(x, std::vector(sizes), axis);
}

/// At most `count` pieces of ceil(size / count), as in PyTorch: 5 positions in 4 chunks are 2, 2 and 1.
template <Element T, LayoutPolicy Layout>
auto chunk(const Tensor<T, Layout>& x, Index count, Index axis = 0) {
  const int along = detail::existing_axis("chunk", x.shape(), axis);
  detail::check_at_least("chunk", "count", count, 1);
  if (x.shape()[along] == 0) return detail::split_views(detail::even_split(x.shape(), along, 0, count, false), x);
  return split(x, (x.shape()[along] - 1) / count + 1, along);
}

/// Each position along `axis`, without that axis.
template <Element T, LayoutPolicy Layout>
auto unbind(const Tensor<T, Layout>& x, Index axis = 0) {
  const int along = detail::existing_axis("unbind", x.shape(), axis);
  return detail::split_views(detail::even_split(x.shape(), along, 1, x.shape()[along], true), x);
}

/// The same four as a std::array. They throw unless there are `count` pieces.
template <std::size_t count, Element T, LayoutPolicy Layout>
auto split(const Tensor<T, Layout>& x, Index size, Index axis = 0) {
  return detail::exactly<count>("split", split(x, size, axis));
}
template <std::size_t count, Element T, LayoutPolicy Layout>
auto split(const Tensor<T, Layout>& x, std::initializer_list<Index> sizes, Index axis = 0) {
  return detail::exactly<count>("split", split(x, sizes, axis));
}
template <std::size_t count, Element T, LayoutPolicy Layout>
auto chunk(const Tensor<T, Layout>& x, Index axis = 0) {
  return detail::exactly<count>("chunk", chunk(x, count, axis));
}
template <std::size_t count, Element T, LayoutPolicy Layout>
auto unbind(const Tensor<T, Layout>& x, Index axis = 0) {
  return detail::exactly<count>("unbind", unbind(x, axis));
}

}  // namespace weft
