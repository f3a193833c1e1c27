#pragma once

#include <string_view>
#include <tuple>
#include <utility>

#include "weft/cpu/class_log_probability.hpp"
#include "weft/gpu/norms.hpp"
#include "weft/ops/gather.hpp"
#include "weft/ops/loss.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/softmax.hpp"

// Losses over classes. The input is (batch, classes, spatial...) or (classes), and has one term for each position off
// the class axis.
namespace weft {

/// For a weight that is a wrapper, name its layout: `NllLossOptions<float, wrapper<S>>{.weight = w}`.
template <Element T, LayoutPolicy Layout = strided>
struct NllLossOptions {
  /// One for each class. The mean then divides by the sum of the targets' weights.
  Tensor<T, Layout> weight = {};
  /// A target that gives a term of 0, and does not count towards the mean.
  Index ignore_index = -100;
  Reduction reduction = Reduction::mean;
};

template <Element T, LayoutPolicy Layout = strided>
struct CrossEntropyOptions {
  /// As for nll_loss.
  Tensor<T, Layout> weight = {};
  Index ignore_index = -100;
  Reduction reduction = Reduction::mean;
  /// The share of the target that is spread evenly over all classes.
  double label_smoothing = 0;
};

namespace detail {

[[gnu::noinline]] inline int class_axis(std::string_view op, const Shape& input, const TensorBase& weight) {
  if (input.empty()) fail(op, {"'input' has no axes, expected [batch, classes, ...] or [classes]."});
  const int axis = input.rank() == 1 ? 0 : 1;
  if (weight.defined()) check_shape(op, "weight", weight.shape(), {input[axis]}, "Pass one weight for each class.");
  return axis;
}

/// Class ids with 0 in place of those that are ignored, and which ones count.
struct ClassTargets {
  DynTensor<i64> ids;
  DynTensor<bool> counts;
  /// How many do. It is -1 where asking would mean waiting: for a GPU, or for a compiled graph that is to make them.
  Index count = -1;
  bool in_graph = false;

  ClassTargets() = default;
  [[gnu::noinline]] ClassTargets(std::string_view op, const Shape& input, int axis, const DynTensor<i64>& target,
                                 Index ignored) {
    check_shape(op, "target", target.shape(), input.erased(axis),
                "Pass one class for each position off the class axis.");
    const OnDevice beside(target.device());
    const DynTensor<i64> given = packed(target);
    ids = fresh<i64>(target.shape());
    counts = fresh<bool>(target.shape());
    if (target.device().is_cuda())
      gpu::table<gpu::Norms>().class_targets(op, gpu_view(given), input[axis], ignored, gpu_view(ids),
                                             gpu_view(counts));
    if (!target.device().is_cpu()) return;
    count = 0;
    const auto* const from = reinterpret_cast<const i64*>(body(given).data());
    i64* const id = ids.data();
    bool* const flag = counts.data();
    for (Index k = 0, size = ids.numel(); k < size; ++k) {
      flag[k] = from[k] != ignored;
      id[k] = flag[k] ? from[k] : 0;
      count += flag[k] ? 1 : 0;
    }
    check_ids(op, "target", body(ids), 0, input[axis]);
  }

  /// `count` as a tensor of no axes, on a device other than the CPU.
  [[gnu::noinline]] Ref<Body> count_as(DType dtype) const {
    Ref<Body> result = allocate(dtype, {}, LayoutKind::contiguous, counts.device());
    if (is_on_gpu(*result))
      gpu::table<gpu::Reductions>().reduce(gpu::Fold::sum, gpu_view(counts), {counts.numel()}, {1}, 1,
                                           gpu_view(*result));
    return result;
  }
};

/// ClassTargets, for a graph that computes the target.
struct FindClassTargets {
  static constexpr std::string_view name = "class_targets";
  static constexpr bool differentiable = false, runs_on_meta = true, runs_on_gpu = true;

  std::string_view op;
  Shape input;
  int axis;
  Index ignored;

  template <class I>
  std::tuple<DynTensor<I>, DynTensor<bool>> forward(const DynTensor<I>& target) const {
    const ClassTargets found(op, input, axis, target, ignored);
    return {found.ids, found.counts};
  }
};

template <class I>
[[gnu::noinline]] ClassTargets class_targets(std::string_view op, const Shape& input, int axis,
                                             const DynTensor<I>& target, Index ignored) {
  if (!check_can_wait(target)) return {op, input, axis, target, ignored};
  ClassTargets result;
  std::tie(result.ids, result.counts) =
      dispatch<std::tuple<DynTensor<I>, DynTensor<bool>>>(FindClassTargets{op, input, axis, ignored}, target);
  result.in_graph = true;
  return result;
}

/// The sum over the class axis of `x` times each class's weight, if there are any.
template <class T, class L, class W>
DynOf<T, L, W> sum_over_classes(const Tensor<T, L>& x, int axis, const Tensor<T, W>& weight) {
  if (!weight.defined()) return to_layout<WrapperOr<any_layout, L, W>>(sum(x, {axis}));
  return sum(x * reshape(weight, Shape::filled(x.rank() - axis, 1).with(0, weight.numel())), {axis});
}

/// gather(log_softmax(x)) in one pass, for `x` whose classes are adjacent in `picks.layout`.
struct ClassLogProbability {
  static constexpr std::string_view name = "cross_entropy";
  static constexpr Saves saves = Saves::inputs_and_output;
  static constexpr bool auxiliary_outputs = true;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  Picks picks;

  template <class T>
  using Outputs = std::tuple<DynTensor<Compute<T>>, DynTensor<Compute<T>>>;

  /// Short rows are quicker through log_softmax, which works on several at once.
  bool suits() const {
    return picks.table[picks.axis] >= 256 && (picks.table.rank() <= 2 || picks.layout == LayoutKind::channels_last);
  }

  template <class T>
  Outputs<T> forward(const DynTensor<T>& x, const DynTensor<i64>& ids) const {
    DynTensor<Compute<T>> picked = fresh<Compute<T>>(ids.shape()), statistics = fresh<Compute<T>>({ids.numel(), 2});
    const DynTensor<T> logits = packed(x, picks.layout);
    if (picked.device().is_cuda())
      gpu::table<gpu::Norms>().class_log_probability(x.size(picks.axis), gpu_view(logits), gpu_view(ids),
                                                     gpu_view(picked), gpu_view(statistics));
    if (picked.device().is_cpu()) kernels::class_log_probability(rows(logits, ids), picked.data(), statistics.data());
    return {std::move(picked), std::move(statistics)};
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<Compute<T>>& grad, const DynTensor<T>& x, const DynTensor<i64>& ids,
                const Outputs<T>& outputs) const {
    if (is_differentiating()) {
      const auto hits = dispatch<DynTensor<T>>(ScatterAdd{picks}, DynTensor<T>(), ids, cast<T>(grad));
      return result.set(0, hits + softmax(x, picks.axis) * -cast<T>(grad));
    }
    const DynTensor<T> logits = packed(x, picks.layout),
                       gradient(allocate(dtype_of<T>, x.shape(), picks.layout, x.device()));
    const DynTensor<Compute<T>> upstream = packed(grad), &statistics = std::get<1>(outputs);
    if (x.device().is_cuda())
      gpu::table<gpu::Norms>().class_log_probability_backward(x.size(picks.axis), gpu_view(logits), gpu_view(ids),
                                                              gpu_view(statistics), gpu_view(upstream),
                                                              gpu_view(gradient));
    if (x.device().is_cpu())
      kernels::class_log_probability_backward(rows(logits, ids), statistics.data(), upstream.data(), gradient.data());
    result.set(0, gradient);
  }

  template <class T>
  kernels::ClassRows<T> rows(const DynTensor<T>& x, const DynTensor<i64>& ids) const {
    return {ids.numel(), x.size(picks.axis), x.data(), ids.data()};
  }
};

/// `input` holds log-probabilities, or with `logits` is still to be normalised. The terms are combined in Compute<T>,
/// as the sum of many would overflow 16 bits.
template <bool logits, class T, class L, class W>
[[gnu::noinline]] LossOf<T, L, W> loss_of_classes(Tensor<T, L> input, int axis, const ClassTargets& targets,
                                                  const CrossEntropyOptions<T, W>& options) {
  using Real = Compute<T>;
  const Picks picks{input.shape(), dense_kind(kind(input)), axis};
  const DynTensor<i64> ids = reshape(targets.ids, picks.table.with(axis, 1));
  DynOf<Real, L> picked;
  DynOf<Real, W> weight, shares;
  if constexpr (logits) {
    if (const ClassLogProbability fused{picks}; fused.suits() && options.label_smoothing == 0) {
      picked = std::get<0>(dispatch<ClassLogProbability::Outputs<T>>(fused, input, ids));
    } else {
      input = log_softmax(input, axis);
    }
  }
  if (!picked.defined()) picked = cast<Real>(dispatch<DynTensor<T>>(Gather{picks}, input, ids));
  auto terms =
      to_layout<WrapperOr<any_layout, L, W>>(reshape(picked, targets.ids.shape()) * (options.label_smoothing - 1));
  if (options.weight.defined()) {
    weight = cast<Real>(erased(options.weight));
    shares = dispatch<DynTensor<Real>>(IndexSelect{{weight.shape(), terms.shape()}}, weight, targets.ids);
    terms = terms * shares;
  }
  if (options.label_smoothing > 0) {
    const double share = options.label_smoothing / static_cast<double>(input.size(axis));
    terms = terms + sum_over_classes(cast<Real>(input), axis, weight) * -share;
  }
  if (targets.count != terms.numel()) terms = where(targets.counts, terms, 0);
  if (options.reduction != Reduction::mean) return cast<T>(reduce_loss(terms, options.reduction));
  const auto total = sum(terms);
  if (weight.defined()) return LossOf<T, L, W>(cast<T>(total / sum(where(targets.counts, shares, 0))));
  if (targets.in_graph) return LossOf<T, L, W>(cast<T>(total / sum(cast<Real>(targets.counts))));
  if (targets.count < 0) return LossOf<T, L, W>(cast<T>(total / Tensor<Real>(targets.count_as(dtype_of<Real>))));
  return LossOf<T, L, W>(cast<T>(total * (1 / static_cast<double>(targets.count))));
}

template <class T, class L, class M, class W>
[[gnu::noinline]] LossOf<T, L, M, W> loss_of_probabilities(const Tensor<T, L>& input, int axis,
                                                           const Tensor<T, M>& target,
                                                           const CrossEntropyOptions<T, W>& options) {
  check_shape("cross_entropy", "target", target.shape(), input.shape(),
              "A floating target holds a probability for each class. For labels, use cast<int64_t>(target).");
  if (options.ignore_index >= 0) {
    fail("cross_entropy",
         {"'ignore_index' is ", options.ignore_index, ", expected none, as 'target' holds probabilities."});
  }
  const double smoothing = options.label_smoothing, share = smoothing / static_cast<double>(input.size(axis));
  const auto negated = affine(target, static_cast<Compute<T>>(smoothing - 1), static_cast<Compute<T>>(-share));
  return reduce_loss(sum_over_classes(log_softmax(input, axis) * negated, axis, erased(options.weight)),
                     options.reduction);
}

}  // namespace detail

/// -input[target], where `input` holds log-probabilities and `target` a class for each term.
template <Element T, LayoutPolicy Layout, Element I, LayoutPolicy TargetLayout, LayoutPolicy WeightLayout = strided>
detail::LossOf<T, Layout, WeightLayout> nll_loss(const Tensor<T, Layout>& input, const Tensor<I, TargetLayout>& target,
                                                 const NllLossOptions<T, WeightLayout>& options = {}) {
  if constexpr (detail::require_floating<T>() && detail::require_index<I, TargetLayout>()) {
    const int axis = detail::class_axis("nll_loss", input.shape(), options.weight);
    const auto targets = detail::class_targets<I>("nll_loss", input.shape(), axis, target, options.ignore_index);
    const CrossEntropyOptions<T, WeightLayout> unsmoothed{options.weight, options.ignore_index, options.reduction};
    return detail::loss_of_classes<false>(detail::erased(input), axis, targets, unsmoothed);
  } else {
    return {};
  }
}

/// nll_loss of the log_softmax of `input`. A `target` of the input's shape and type holds a probability for each class.
template <Element T, LayoutPolicy Layout, Element U, LayoutPolicy TargetLayout, LayoutPolicy WeightLayout = strided>
detail::LossOf<T, Layout, TargetLayout, WeightLayout> cross_entropy(
    const Tensor<T, Layout>& input, const Tensor<U, TargetLayout>& target,
    const CrossEntropyOptions<T, WeightLayout>& options = {}) {
  const int axis = detail::class_axis("cross_entropy", input.shape(), options.weight);
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    detail::fail("cross_entropy", {"'label_smoothing' is ", options.label_smoothing, ", expected 0 to 1."});
  }
  detail::require_floating<T>();
  if constexpr (Floating<U>) {
    if constexpr (detail::require_same_elements<T, U>())
      return detail::loss_of_probabilities(detail::erased(input), axis, detail::erased(target), options);
  } else if constexpr (detail::require_index<U, TargetLayout>()) {
    const auto targets = detail::class_targets<U>("cross_entropy", input.shape(), axis, target, options.ignore_index);
    return detail::loss_of_classes<true>(detail::erased(input), axis, targets, options);
  }
  return {};  // spares the caller a second error
}

}  // namespace weft
