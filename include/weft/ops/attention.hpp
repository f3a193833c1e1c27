#pragma once

#include <limits>
#include <optional>
#include <string_view>
#include <tuple>

#include "weft/core/checks.hpp"
#include "weft/cpu/attention/backward.hpp"
#include "weft/cpu/attention/forward.hpp"
#include "weft/gpu/products.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/softmax.hpp"
#include "weft/ops/where.hpp"
#include "weft/tensor/autocast.hpp"

namespace weft {

struct AttentionOptions {
  /// The chance that an attention weight is dropped. It applies whenever it is not 0, so pass 0 outside training.
  double dropout_p = 0;
  /// Query n sees keys 0 to n only, and of those the ones that the mask allows.
  bool is_causal = false;
  /// 1 / sqrt(features) unless given.
  std::optional<double> scale = {};
};

namespace detail {

/// The leading axes of q, k and v are the same. At most one of the masks is defined, and it broadcasts to the scores.
struct Attention {
  static constexpr std::string_view name = "scaled_dot_product_attention";
  static constexpr Saves saves = Saves::inputs_and_output;
  static constexpr bool auxiliary_outputs = true;
  static constexpr bool autocasts = true;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  /// (heads..., queries, keys).
  Shape scores;
  double scale;
  bool causal;
  kernels::attention::Dropout dropout;

  template <class T>
  using Outputs = std::tuple<DynTensor<T>, DynTensor<Compute<T>>>;

  template <class T>
  Outputs<T> forward(const DynTensor<T>& q, const DynTensor<T>& k, const DynTensor<T>& v, const DynTensor<T>& bias,
                     const DynTensor<bool>& allowed) const {
    const int last = scores.rank() - 1;
    DynTensor<T> output = fresh<T>(scores.with(last, v.size(-1)));
    DynTensor<Compute<T>> statistics = fresh<Compute<T>>(scores.with(last - 1, 2).with(last, q.size(-2)));
    if (output.device().is_cuda()) {
      gpu::table<gpu::Products>().attend(gpu_problem(q, k, v, bias, allowed), gpu_view(output), gpu_view(statistics));
    } else if (output.device().is_cpu()) {
      kernels::attention::forward(problem(q, k, v, bias, allowed), {output.data(), v.size(-1), 1}, statistics.data());
    }
    return {std::move(output), std::move(statistics)};
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& q, const DynTensor<T>& k,
                const DynTensor<T>& v, const DynTensor<T>& bias, const DynTensor<bool>& allowed,
                const Outputs<T>& outputs) const {
    using Real = Compute<T>;
    const auto& [output, statistics] = outputs;
    if (is_differentiating()) {
      const auto wide = [](const DynTensor<T>& x) { return x.defined() ? cast<Real>(x) : DynTensor<Real>(); };
      return backward_by_ops<T>(result, wide(grad), wide(q), wide(k), wide(v), wide(bias), allowed, statistics);
    }
    if (!grad.device().is_cpu())
      return backward_off_cpu<T>(result, grad, gpu_problem(q, k, v, bias, allowed), statistics);
    const auto p = problem(q, k, v, bias, allowed);
    const bool one_row = bias.defined() && (bias.rank() < 2 || bias.size(-2) == 1);
    const Shape shapes[] = {q.shape(), k.shape(), v.shape(), one_row ? scores.with(scores.rank() - 2, 1) : scores};
    DynTensor<Real> gradients[4];
    Real* data[4] = {};
    for (int operand = 0; operand < 4; ++operand) {
      if (!result.needs(operand)) continue;
      gradients[operand] = needs_zeros(p) ? fresh_zeros<Real>(shapes[operand]) : fresh<Real>(shapes[operand]);
      data[operand] = gradients[operand].data();
    }
    kernels::attention::backward(p, {matrices(output), matrices(grad), statistics.data()},
                                 {data[0], data[1], data[2], data[3], one_row});
    for (int operand = 0; operand < 4; ++operand) deliver<T>(result, operand, gradients[operand]);
  }

 private:
  template <class T>
  static kernels::attention::Matrices<Compute<T>> matrices(const DynTensor<T>& x) {
    return {{x.data(), x.stride(-2), x.stride(-1)}, x.strides()};
  }

  template <class T>
  [[gnu::noinline]] kernels::attention::Problem<Compute<T>> problem(const DynTensor<T>& q, const DynTensor<T>& k,
                                                                    const DynTensor<T>& v, const DynTensor<T>& bias,
                                                                    const DynTensor<bool>& allowed) const {
    const int heads = scores.rank() - 2;
    kernels::attention::Matrices<Compute<T>> mask;
    if (const AnyTensor given = bias.defined() ? AnyTensor(bias) : AnyTensor(allowed); given.defined()) {
      mask.steps = broadcast_strides(name, given.shape(), given.strides(), scores);
      mask.first = {bias.defined() ? bias.data() : nullptr, mask.steps[heads], mask.steps[heads + 1]};
    }
    return {.heads = scores.slice(0, heads),
            .queries = q.size(-2),
            .keys = k.size(-2),
            .depth = q.size(-1),
            .value_depth = v.size(-1),
            .q = matrices(q),
            .k = matrices(k),
            .v = matrices(v),
            .mask = mask,
            .allowed = allowed.defined() ? allowed.data() : nullptr,
            .scale = static_cast<Compute<T>>(scale),
            .causal = causal,
            .dropout = dropout,
            .rounding = rounding_for<T>()};
  }

  [[gnu::noinline]] gpu::AttentionProblem gpu_problem(const TensorBase& q, const TensorBase& k, const TensorBase& v,
                                                      const TensorBase& bias, const TensorBase& allowed) const {
    gpu::View mask = gpu_view(bias.defined() ? bias : allowed);
    if (mask.defined) {
      mask.strides = broadcast_strides(name, mask.shape, mask.strides, scores);
      mask.shape = scores;
    }
    return {gpu_view(q), gpu_view(k), gpu_view(v), mask, scores, scale, causal, gpu_dropout(), factor_type(q.dtype())};
  }

  gpu::AttentionDropout gpu_dropout() const { return {dropout.probability, dropout.start}; }

  template <class T, class Real>
  void backward_off_cpu(InputGrads& result, const TensorBase& grad, const gpu::AttentionProblem& p,
                        const DynTensor<Real>& statistics) const {
    DynTensor<Real> gradients[4];
    for (int operand = 0; operand < 4; ++operand) {
      if (result.needs(operand)) gradients[operand] = fresh<Real>(operand < 3 ? result.shape(operand) : scores);
    }
    if (grad.device().is_cuda()) {
      gpu::table<gpu::Products>().attend_backward(
          p, gpu_view(grad), gpu_view(statistics),
          {gpu_view(gradients[0]), gpu_view(gradients[1]), gpu_view(gradients[2]), gpu_view(gradients[3])});
    }
    for (int operand = 0; operand < 4; ++operand) deliver<T>(result, operand, gradients[operand]);
  }

  template <class T, class Real>
  static void deliver(InputGrads& result, int operand, const DynTensor<Real>& gradient) {
    if (result.needs(operand)) result.set(operand, cast<T>(sum_to_size(gradient, result.shape(operand))));
  }

  /// The same gradients from ops, which hold all the weights at once.
  template <class T, class Real>
  void backward_by_ops(InputGrads& result, const DynTensor<Real>& grad, const DynTensor<Real>& q,
                       const DynTensor<Real>& k, const DynTensor<Real>& v, const DynTensor<Real>& bias,
                       const DynTensor<bool>& allowed, const DynTensor<Real>& statistics) const {
    constexpr Real never = -std::numeric_limits<Real>::infinity();
    const auto product = [](const DynTensor<Real>& a, const DynTensor<Real>& b) -> DynTensor<Real> {
      return matmul(a, b);
    };
    const auto turned = [](const DynTensor<Real>& x) { return transpose(x, -2, -1); };
    DynTensor<Real> logits = product(q, turned(k)) * scale;
    if (bias.defined()) logits = logits + bias;
    if (allowed.defined()) logits = where(allowed, logits, never);
    if (causal) logits = where(causal_mask(), logits, never);
    const DynTensor<bool> sees_keys = rows_that_see_keys(statistics);
    const DynTensor<Real> weights = where(sees_keys, softmax(where(sees_keys, logits, 0), -1), 0);
    DynTensor<Real> used = weights;
    if (dropout.probability > 0) used = weights * dropout_factors<Real>();
    if (result.needs(2)) deliver<T>(result, 2, product(turned(used), grad));
    const DynTensor<Real> terms = used * product(grad, turned(v));
    const DynTensor<Real> slopes = terms - weights * sum(terms, {-1}, true);
    if (result.needs(0)) deliver<T>(result, 0, product(slopes, k) * scale);
    if (result.needs(1)) deliver<T>(result, 1, product(turned(slopes), q) * scale);
    deliver<T>(result, 3, slopes);
  }

  Index queries() const { return scores[scores.rank() - 2]; }

  DynTensor<bool> causal_mask() const {
    DynTensor<bool> mask = fresh<bool>({queries(), scores.back()});
    if (mask.device().is_cuda()) gpu::table<gpu::Products>().causal_mask(gpu_view(mask));
    if (!mask.device().is_cpu()) return mask;
    bool* next = mask.data();
    for (Index query = 0; query < queries(); ++query) {
      for (Index key = 0; key < scores.back(); ++key) *next++ = key <= query;
    }
    return mask;
  }

  template <class Real>
  DynTensor<bool> rows_that_see_keys(const DynTensor<Real>& statistics) const {
    const int last = scores.rank() - 1;
    const Strides strides = statistics.strides().with(last - 1, 1);
    const DynTensor<Real> plain = statistics.detach();
    return cast<bool>(
        DynTensor<Real>(view_of(body(plain), scores.with(last, 1), strides, LayoutKind::strided, queries())));
  }

  template <class Real>
  DynTensor<Real> dropout_factors() const {
    constexpr Index side = kernels::attention::block_queries;
    DynTensor<Real> all = fresh<Real>(scores);
    if (all.device().is_cuda()) gpu::table<gpu::Products>().dropout_factors(gpu_dropout(), gpu_view(all));
    if (!all.device().is_cpu()) return all;
    Real* const out = all.data();
    const Index keys = scores.back(), blocks = ceil_div(queries(), side);
    const Index groups = dropout.groups(scores.product(0, scores.rank() - 2), queries(), keys);
    parallel_for(groups, grain_for(4 * side), [&](Index begin, Index end) {
      for (Index group = begin; group < end; ++group) {
        Real factors[side];
        dropout.factors(group, factors);
        const Index head = group / keys / blocks, first = group / keys % blocks * side;
        for (Index query = first; query < smaller(first + side, queries()); ++query) {
          out[(head * queries() + query) * keys + group % keys] = factors[query - first];
        }
      }
    });
    return all;
  }
};

/// Checks all arguments, and only then sets the dropout's random numbers aside.
[[gnu::noinline]] inline Attention checked_attention(const Shape& q, const Shape& k, const Shape& v,
                                                     const TensorBase& mask, const AttentionOptions& options) {
  constexpr std::string_view op = Attention::name;
  if (q.rank() < 2 || k.rank() < 2 || v.rank() < 2 || q.back() != k.back() || k[k.rank() - 2] != v[v.rank() - 2]) {
    fail(op, {"'query', 'key' and 'value' have shapes ", q, ", ", k, " and ", v,
              ", expected [..., L, E], [..., S, E] and [..., S, V]."});
  }
  check_probability(op, "dropout_p", options.dropout_p);
  const auto leading = [](const Shape& shape) { return shape.slice(0, shape.rank() - 2); };
  Shape scores = broadcast_shapes(op, broadcast_shapes(op, leading(q), leading(k)), leading(v));
  const Index heads = scores.numel(), queries = q[q.rank() - 2], keys = k[k.rank() - 2];
  scores.push_back(queries);
  scores.push_back(keys);
  for (int back = 1; mask.defined() && back <= mask.rank(); ++back) {
    if (back > scores.rank() || (mask.size(-back) != 1 && mask.size(-back) != scores[scores.rank() - back])) {
      fail(op, {"'mask' has shape ", mask.shape(), ", expected one that broadcasts to ", scores, "."});
    }
  }
  kernels::attention::Dropout dropout{options.dropout_p};
  if (options.dropout_p > 0) {
    const Index blocks = dropout.groups(heads, queries, keys) * kernels::blocks_per_group;
    dropout.start = default_generator().take(static_cast<std::uint64_t>(blocks));
  }
  const double usual_scale = 1 / __builtin_sqrt(static_cast<double>(larger(q.back(), 1)));
  return {scores, options.scale.value_or(usual_scale), options.is_causal, dropout};
}

template <class T, class Q, class K, class V, class B, class A>
[[gnu::noinline]] Tensor<T, WrapperOr<contiguous, Q, K, V, B, A>> attend(const Tensor<T, Q>& q, const Tensor<T, K>& k,
                                                                         const Tensor<T, V>& v,
                                                                         const Tensor<T, B>& bias,
                                                                         const Tensor<bool, A>& allowed,
                                                                         const AttentionOptions& options) {
  const AnyTensor mask = bias.defined() ? AnyTensor(bias) : AnyTensor(allowed);
  const Attention op = checked_attention(q.shape(), k.shape(), v.shape(), mask, options);
  const auto whole = [&, last = op.scores.rank() - 1](const TensorBase& x) {
    return op.scores.with(last - 1, x.size(-2)).with(last, x.size(-1));
  };
  const auto spread = [&](const auto& x) { return broadcast(Attention::name, x, whole(x)); };
  using Outputs = Attention::Outputs<T>;
  const auto outputs = q.shape() == whole(q) && k.shape() == whole(k) && v.shape() == whole(v)
                           ? dispatch<Outputs>(op, q, k, v, bias, allowed)
                           : dispatch<Outputs>(op, spread(q), spread(k), spread(v), bias, allowed);
  return Tensor<T, WrapperOr<contiguous, Q, K, V, B, A>>(std::get<0>(outputs));
}

}  // namespace detail

/// softmax(query key^T * scale + mask) value: (..., L, E), (..., S, E) and (..., S, V) give (..., L, V), and the
/// leading axes broadcast. `mask` broadcasts to (..., L, S), and holds either numbers to add or bools that are true for
/// the keys that take part. A query that sees no key gives zeros. Views are read where they lie, and memory is linear
/// in L and S, except for higher derivatives, for the gradient of a mask that has a row for each query, and on a GPU,
/// which holds all the scores while a pass runs.
template <Element T, LayoutPolicy Layout, TensorLike Key, TensorLike Value, TensorLike Mask>
detail::ResultOf<T, detail::WrapperOr<contiguous, Layout>, Key, Value, Mask> scaled_dot_product_attention(
    const Tensor<T, Layout>& query, const Key& key, const Value& value, const Mask& mask,
    const AttentionOptions& options = {}) {
  using detail::as_operand;
  constexpr bool additive = !std::same_as<typename Mask::value_type, bool>;
  using Added = std::conditional_t<additive, typename Mask::value_type, T>;
  if constexpr (!detail::require_floating<T>() ||
                !detail::require_same_elements<T, typename Key::value_type, typename Value::value_type, Added>()) {
    return {};
  } else if constexpr (additive) {
    return detail::attend(as_operand(query), as_operand(key), as_operand(value), as_operand(mask), DynTensor<bool>(),
                          options);
  } else {
    return detail::attend(as_operand(query), as_operand(key), as_operand(value), DynTensor<T>(), as_operand(mask),
                          options);
  }
}

auto scaled_dot_product_attention(const TensorLike auto& query, const TensorLike auto& key,
                                  const TensorLike auto& value, const AttentionOptions& options = {}) {
  return scaled_dot_product_attention(query, key, value, Tensor<bool>(), options);
}

}  // namespace weft
