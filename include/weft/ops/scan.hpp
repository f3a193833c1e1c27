#pragma once

#include <string_view>

#include "weft/core/checks.hpp"
#include "weft/cpu/scan.hpp"
#include "weft/gpu/ordering.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/slice.hpp"

// Running sums and products. Both are the recurrence y[k] = link * y[k - 1] + x[k], whose derivatives are that same
// recurrence run backwards. So nothing is divided, and zeros need no special case. Integers and bools give int64_t.
namespace weft {
namespace detail {

struct Recurrence {
  static constexpr std::string_view name = "cumsum";
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  int axis;
  bool reverse;
  LayoutKind layout;

  /// `links` is one shorter than `x` along the axis. Undefined, it stands for ones.
  template <class T>
  DynTensor<T> run(const DynTensor<T>& x, const DynTensor<T>& links) const {
    DynTensor<T> y = fresh<T>(x.shape(), layout);
    const AroundAxis sizes(x.shape(), axis, dense_kind(layout));
    const DynTensor<T> terms = packed(x, dense_kind(layout)),
                       factors = links.defined() ? packed(links, dense_kind(layout)) : links;
    if (y.device().is_cuda()) {
      gpu::table<gpu::Ordering>().scan(sizes, gpu_view(terms), gpu_view(factors), gpu_view(y), reverse);
    } else if (!y.device().is_meta()) {
      kernels::scan<T>(terms.data(), links.defined() ? factors.data() : nullptr, y.data(), sizes.outer, sizes.length,
                       sizes.inner, reverse);
    }
    return y;
  }
};

struct RunningSum : Recurrence {
  static constexpr Saves saves = Saves::nothing;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return run<T>(x, {});
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(RunningSum{{axis, !reverse, grad.layout()}}, grad));
  }
};

struct LinkedSum : Recurrence {
  static constexpr std::string_view name = "cumprod";
  static constexpr Saves saves = Saves::inputs_and_output;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x, const DynTensor<T>& links) const {
    return run(x, links);
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const auto& /*x*/, const DynTensor<T>& links,
                const DynTensor<T>& y) const {
    const DynTensor<T> back = dispatch<DynTensor<T>>(LinkedSum{{axis, !reverse, grad.layout()}}, grad, links);
    result.set(0, back);
    if (result.needs(1)) result.set(1, slice(reverse ? y : back, axis, 1) * slice(reverse ? back : y, axis, 0, -1));
  }
};

/// At each position, `first` times all of `links` up to there; counting from the far end if `reverse`.
template <class T, class L>
Tensor<T, L> running_product(const Tensor<T, L>& first, const Tensor<T, L>& links, int axis, bool reverse,
                             LayoutKind layout) {
  Margins margins = Margins::from_pairs(first.shape(), {});
  (reverse ? margins.before : margins.after)[axis] = links.size(axis);
  const auto start = dispatch<DynTensor<T>>(ConstantPad<T>{margins, T(0), layout}, first);
  return dispatch<DynTensor<T>>(LinkedSum{{axis, reverse, layout}}, start, links);
}

struct Product {
  static constexpr std::string_view name = "prod";
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  int axis;
  ReducedShape reduced;

  template <class T>
  DynTensor<SumOf<T>> forward(const DynTensor<T>& x) const {
    return reduce<kernels::ProductOf, SumOf<T>>(x, reduced);
  }

  /// Each element's gradient is the product of those before it and those after it.
  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& x) const {
    if (x.rank() == 0) return result.set(0, grad);
    if (x.numel() == 0) return result.set(0, x);
    const DynTensor<T> start = reshape(grad, reduced.kept);
    result.set(0, running_product(start, slice(x, axis, 0, -1), axis, false, x.layout()) *
                      running_product(ones_like(start), slice(x, axis, 1), axis, true, x.layout()));
  }
};

}  // namespace detail

/// The running sum along `axis`.
template <Element T, LayoutPolicy Layout>
auto cumsum(const Tensor<T, Layout>& x, Index axis) {
  const detail::RunningSum op{{detail::wrap_axis("cumsum", axis, x.rank()), false, detail::kind(x)}};
  return dispatch<Tensor<detail::SumOf<T>, detail::DenseOf<Layout>>>(op, cast<detail::SumOf<T>>(x));
}

/// The running product along `axis`.
template <Element T, LayoutPolicy Layout>
Tensor<detail::SumOf<T>, detail::DenseOf<Layout>> cumprod(const Tensor<T, Layout>& x, Index axis) {
  const int along = detail::wrap_axis("cumprod", axis, x.rank());
  using Result = Tensor<detail::SumOf<T>, detail::DenseOf<Layout>>;
  const auto factors = detail::erased(cast<detail::SumOf<T>>(x));
  if (x.rank() == 0 || x.numel() == 0) return Result(clone(factors));
  return Result(
      detail::running_product(slice(factors, along, 0, 1), slice(factors, along, 1), along, false, detail::kind(x)));
}

/// The product along `axis`.
template <Element T, LayoutPolicy Layout>
auto prod(const Tensor<T, Layout>& x, Index axis, bool keepdim = false) {
  const detail::Product op{detail::wrap_axis("prod", axis, x.rank()),
                           detail::reduced_shape("prod", x.shape(), {axis}, keepdim)};
  return dispatch<Tensor<detail::SumOf<T>, detail::StaticOr<contiguous, Layout>>>(op, x);
}
/// The product of all elements.
auto prod(const TensorLike auto& x) { return prod(flatten(x), 0); }

/// x[k + 1] - x[k] along `axis`, taken `order` times over.
template <Numeric T, LayoutPolicy Layout>
auto diff(const Tensor<T, Layout>& x, Index order = 1, Index axis = -1) {
  const int along = detail::existing_axis("diff", x.shape(), axis);
  detail::check_at_least("diff", "order", order, 0);
  auto result = detail::erased(x);
  if (order == 0 || x.size(along) == 0) result = clone(result);
  for (Index k = 0; k < order && result.size(along) > 0; ++k)
    result = slice(result, along, 1) - slice(result, along, 0, -1);
  return Tensor<T, detail::DenseOf<Layout>>(detail::to_dense(result, detail::kind(x)));
}

}  // namespace weft
