#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <type_traits>

#include "weft/core/checks.hpp"
#include "weft/core/progression.hpp"
#include "weft/ops/broadcast.hpp"
#include "weft/ops/creation.hpp"

// Tensors whose elements follow from their position.
namespace weft {
namespace detail {

template <class T, class F>
Tensor<T> tabulate(Index count, const F& value_at) {
  Tensor<T> result = empty<T>({count});
  if (result.device().is_meta()) return result;
  parallel_for(count, parallel_grain, [&, out = result.data()](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) out[k] = static_cast<T>(value_at(k));
  });
  return result;
}

/// tabulate(), on a GPU too.
template <class T, class Progression>
Tensor<T> tabulate_progression(Index count, const Progression& progression) {
  if (!modes.device.is_cuda()) return tabulate<T>(count, progression);
  Tensor<T> result = empty<T>({count});
  gpu::table<gpu::Pointwise>().tabulate(gpu_view(result), progression);
  return result;
}

/// T, or if that is left out, int64_t for integers and else float.
template <class T, class... Numbers>
using RangeElement =
    std::conditional_t<!std::is_void_v<T>, T, std::conditional_t<(std::integral<Numbers> && ...), i64, float>>;

}  // namespace detail

/// start, start + step... short of `stop`. Unless T is given, integers make int64_t and other numbers float.
template <class T = void, Scalar Start, Scalar Stop, Scalar Step = int>
auto arange(Start start, Stop stop, Step step = 1) {
  using Result = detail::RangeElement<T, Start, Stop, Step>;
  using Number =
      std::conditional_t<std::integral<Start> && std::integral<Stop> && std::integral<Step>, __int128_t, double>;
  const auto first = static_cast<Number>(start), stride = static_cast<Number>(step);
  const Number span = static_cast<Number>(stop) - first;
  if (stride == 0 || !(span / stride >= 0 && span / stride < Number{Index{1} << 59}) ||
      (span != 0 && (span < 0) != (stride < 0))) {
    detail::fail("arange",
                 {"'step' is ", static_cast<double>(step), ", expected one that leads from ",
                  static_cast<double>(start), " to ", static_cast<double>(stop), " in fewer than 2^59 steps."});
  }
  if constexpr (std::same_as<Number, double>) {
    static_assert(Floating<Result>, "weft::arange: an integer tensor needs integer bounds and step.");
    const auto count = static_cast<Index>(std::ceil(span / stride));
    return detail::tabulate_progression<Result>(count, detail::RealProgression{first, stride});
  } else {
    const auto count = static_cast<Index>(span / stride + (span % stride != 0 ? 1 : 0));
    const detail::WholeProgression value_at{static_cast<Index>(first), static_cast<Index>(stride)};
    detail::scalar_as<Result>("arange", value_at(0));
    detail::scalar_as<Result>("arange", value_at(detail::larger(count - 1, 0)));
    return detail::tabulate_progression<Result>(count, value_at);
  }
}

/// 0, 1... short of `stop`.
template <class T = void, Scalar Stop>
auto arange(Stop stop) {
  return arange<T>(0, stop);
}

/// `count` evenly spaced numbers from `start` to `stop`, both included.
template <Numeric T = float>
Tensor<T> linspace(double start, double stop, Index count) {
  detail::check_at_least("linspace", "count", count, 0);
  detail::element_from<T>("linspace", start);
  detail::element_from<T>("linspace", stop);
  const double step = count > 1 ? (stop - start) / static_cast<double>(count - 1) : 0;
  // Measuring from the nearer end makes both ends exact.
  return detail::tabulate_progression<T>(count, detail::RealProgression{start, step, (count + 1) / 2, count - 1, stop});
}

/// Ones on the diagonal and zeros elsewhere.
template <Element T = float>
Tensor<T> eye(Index rows, Index columns) {
  Tensor<T> result = zeros<T>({rows, columns});
  const auto one = static_cast<T>(1);
  const Shape diagonal{detail::smaller(rows, columns)};
  detail::fill_elements(
      *detail::view_of(detail::body(result), diagonal, {rows > 1 ? columns + 1 : 1}, LayoutKind::strided), &one);
  return result;
}
template <Element T = float>
Tensor<T> eye(Index size) {
  return eye<T>(size, size);
}

/// `auto [y, x] = meshgrid(ys, xs);` gives views of shape (ys, xs), as PyTorch's indexing="ij" does.
template <Element T, LayoutPolicy... Layouts>
auto meshgrid(const Tensor<T, Layouts>&... axes) {
  const Shape shape{axes.numel()...};
  int axis = 0;
  using Common = detail::WrapperOr<any_layout, Layouts...>;
  const auto spread = [&](const Tensor<T, Common>& values) {
    if (values.rank() > 1)
      detail::fail("meshgrid", {"tensor ", axis, " has shape ", values.shape(), ", expected one axis."});
    const Shape kept = Shape::filled(shape.rank(), 1).with(axis++, values.numel());
    return dispatch<DynTensor<T>>(detail::Expand{kept, shape}, values);
  };
  detail::check_sizes("meshgrid", shape);
  return std::array<Tensor<T, detail::StaticOr<strided, Layouts...>>, sizeof...(Layouts)>{
      spread(to_layout<Common>(axes))...};
}

}  // namespace weft
