#pragma once

#include <cmath>
#include <string_view>

#include "weft/core/checks.hpp"
#include "weft/ops/extrema.hpp"
#include "weft/ops/loss.hpp"
#include "weft/ops/math.hpp"

// Reductions that are made of others. The 16-bit types are computed in float throughout.
namespace weft {

struct VarOptions {
  /// The sum of squares is divided by the count less this.
  double correction = 1;
  bool keepdim = false;
};

struct NormalizeOptions {
  double p = 2;
  Index dim = 1;
  /// The least norm that is divided by.
  double eps = 1e-12;
};

namespace detail {

/// The p-th root of a sum, with a gradient of 0 rather than infinity where that is 0.
struct Root {
  static constexpr std::string_view name = "root";
  double p;

  auto forward(const auto& x) const { return PowNumber{1 / p}.forward(x); }
  auto backward(const auto& grad, const auto& x) const {
    return where(x == 0, 0, PowNumber{1 / p}.backward(grad, where(x == 0, 1, x)));
  }
};

/// A term of cdist in one step, so that the graph keeps only the rows.
template <class Loss>
struct DistanceTerm : Loss {
  static constexpr std::string_view name = "cdist";
};

/// `f(x)` for a reduction `f` that is written for erased() tensors of floats or doubles.
template <class T, class L, class F>
Tensor<T, StaticOr<contiguous, L>> reduce_widened(const Tensor<T, L>& x, const F& f) {
  if constexpr (Half<T>) {
    return Tensor<T, StaticOr<contiguous, L>>(cast<T>(f(erased(cast<float>(x)))));
  } else if constexpr (require_floating<T>()) {
    return Tensor<T, StaticOr<contiguous, L>>(f(erased(x)));
  } else {
    return {};
  }
}

template <class T, class L>
Tensor<T, L> variance(std::string_view op, const Tensor<T, L>& x, const Axes& axes, const VarOptions& options) {
  const ReducedShape reduced = reduced_shape(op, x.shape(), axes, options.keepdim);
  const double freedom = std::fmax(static_cast<double>(reduced.count) - options.correction, 0);
  return dispatch<DynTensor<T>>(Sum{reduced, freedom}, square(x - mean(x, axes, true)));
}

template <class T, class L>
Tensor<T, L> vector_norm(const Tensor<T, L>& x, double p, const Axes& axes, bool keepdim) {
  const Sum total{reduced_shape("norm", x.shape(), axes, keepdim)};
  if (std::isnan(p)) fail("norm", {"'p' is NaN, expected a number or infinity."});
  if (std::isinf(p)) {
    return p > 0 ? extremum<kernels::MaxOf>("norm", abs(x), axes, keepdim)
                 : extremum<kernels::MinOf>("norm", abs(x), axes, keepdim);
  }
  if (p == 0) return dispatch<DynTensor<T>>(total, cast<T>(x != 0));
  if (p == 1) return dispatch<DynTensor<T>>(total, abs(x));
  return elementwise(Root{p}, dispatch<DynTensor<T>>(total, p == 2 ? square(x) : pow(abs(x), p)));
}

template <class T, class L>
Tensor<T, L> log_sum_exp(const Tensor<T, L>& x, const Axes& axes, bool keepdim) {
  const ReducedShape reduced = reduced_shape("logsumexp", x.shape(), axes, keepdim);
  // The result does not depend on the shift, so neither does any derivative.
  const auto largest = dispatch<DynTensor<T>>(Extremum<kernels::MaxOf>{reduced}, x.detach());
  const auto shift = where(isfinite(largest), largest, 0);
  return log(dispatch<DynTensor<T>>(Sum{reduced}, exp(x - unreduce(shift, reduced, x.shape())))) + shift;
}

}  // namespace detail

/// The variance over `axes`, or over all of them. It is unbiased unless `{.correction = 0}`.
auto var(const TensorLike auto& x, const Axes& axes = {}, const VarOptions& options = {}) {
  return detail::reduce_widened(x, [&](const auto& wide) { return detail::variance("var", wide, axes, options); });
}

/// Its square root: PyTorch's `std`, a name that C++ has taken.
auto stddev(const TensorLike auto& x, const Axes& axes = {}, const VarOptions& options = {}) {
  return detail::reduce_widened(x, [&](const auto& wide) {
    return elementwise(detail::Root{2}, detail::variance("stddev", wide, axes, options));
  });
}

/// The vector p-norm over `axes`, or over all of them. `p` may be 0 or infinite.
auto norm(const TensorLike auto& x, double p = 2, const Axes& axes = {}, bool keepdim = false) {
  return detail::reduce_widened(x, [&](const auto& wide) { return detail::vector_norm(wide, p, axes, keepdim); });
}

/// log(sum(exp(x))), without overflow.
auto logsumexp(const TensorLike auto& x, const Axes& axes = {}, bool keepdim = false) {
  return detail::reduce_widened(x, [&](const auto& wide) { return detail::log_sum_exp(wide, axes, keepdim); });
}

/// `x` divided by its norm along one axis.
template <Floating T, LayoutPolicy Layout>
auto normalize(const Tensor<T, Layout>& x, const NormalizeOptions& options = {}) {
  const auto wide = cast<detail::Compute<T>>(x);
  return cast<T>(wide / clamp_min(norm(wide, options.p, {options.dim}, true), options.eps));
}

/// The cosine of the angle between `a` and `b`, which broadcast, along `axis`.
auto cosine_similarity(const TensorLike auto& a, const TensorLike auto& b, Index axis = 1, double eps = 1e-8) {
  const Shape shape = detail::broadcast_shapes("cosine_similarity", a.shape(), b.shape());
  const NormalizeOptions unit{.dim = axis, .eps = eps};
  return sum(normalize(expand(a, shape), unit) * normalize(expand(b, shape), unit), {axis});
}

/// The p-norm of each row of `a`, (..., P, M), less each row of `b`, (..., R, M), as (..., P, R). It holds all P R M
/// differences at once.
auto cdist(const TensorLike auto& a, const TensorLike auto& b, double p = 2) {
  if (a.rank() < 2 || b.rank() < 2 || a.size(-1) != b.size(-1)) {
    detail::fail("cdist", {"'a' has shape ", a.shape(), " and 'b' has shape ", b.shape(),
                           ", expected at least 2 axes each, and equal last sizes."});
  }
  detail::check_not_negative("cdist", "p", p);
  const auto rows = unsqueeze(a, -2);
  const auto columns = unsqueeze(b, -3);
  using Result = decltype(norm(rows - columns));
  if constexpr (std::floating_point<typename Result::value_type>) {
    const auto total = [&](auto term) { return sum(elementwise(term, rows, columns), {-1}); };
    if (p == 1) return Result(total(detail::DistanceTerm<detail::L1Loss>{}));
    if (p == 2) return Result(elementwise(detail::Root{2}, total(detail::DistanceTerm<detail::MseLoss>{})));
  }
  return norm(rows - columns, p, {-1});
}

}  // namespace weft
