#pragma once

#include <limits>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "weft/core/checks.hpp"
#include "weft/core/fields.hpp"
#include "weft/nn/dropout.hpp"
#include "weft/nn/linear.hpp"
#include "weft/ops/attention.hpp"
#include "weft/ops/split.hpp"
#include "weft/ops/triangle.hpp"
#include "weft/ops/truth.hpp"

namespace weft {
namespace nn {

/// Numbers to add to the scores, or bools that are true for what is hidden. That is PyTorch's meaning for its layers,
/// and the opposite of scaled_dot_product_attention's.
template <class T>
struct AttentionMask {
  AttentionMask() = default;
  template <class Layout>
  AttentionMask(const Tensor<bool, Layout>& hidden) {
    if (!hidden.defined()) return;
    const OnDevice beside(hidden.device());
    added = where(hidden, full<T>({}, -std::numeric_limits<float>::infinity()), 0);
  }
  template <Floating U, class Layout>
  AttentionMask(const Tensor<U, Layout>& numbers) {
    if (numbers.defined()) added = cast<T>(numbers);
  }

  Tensor<T, strided> added;
};

/// For N sequences of L queries and S keys. All that are given apply.
template <class T>
struct AttentionMasks {
  /// (N, S), or (S) without a batch.
  AttentionMask<T> key_padding_mask = {};
  /// (L, S) or (N * num_heads, L, S).
  AttentionMask<T> attn_mask = {};
  /// Query n sees keys 0 to n only.
  bool is_causal = false;
};

}  // namespace nn

namespace detail {

/// PyTorch's default for attention's matrices.
template <class P>
[[gnu::noinline]] Parameter<P> xavier_parameter(const Shape& shape) {
  Tensor<ElementOf<P>> value = nn::init::xavier_uniform_(empty<ElementOf<P>>(shape));
  return Parameter<P>(std::move(value));
}

/// The shape of the scores: (N, heads, L, S), or without N.
[[gnu::noinline]] inline Shape checked_scores(const Shape& query, const Shape& key, const Shape& value,
                                              const Shape& features, Index heads, bool batch_first) {
  constexpr std::string_view op = "MultiheadAttention";
  const int last = query.rank() - 1, time = batch_first && last == 2 ? 1 : 0;
  if ((last != 1 && last != 2) || query.back() != features[0]) {
    fail(op, {"'query' has shape ", query, ", expected 2 or 3 axes and a last size of ", features[0], "."});
  }
  const Shape keys = query.with(time, key.rank() > time ? key[time] : 0);
  check_shape(op, "key", key, keys.with(last, features[1]));
  check_shape(op, "value", value, keys.with(last, features[2]));
  const Shape scores{heads, query[time], keys[time]};
  return last == 2 ? scores.inserted(0, query[1 - time]) : scores;
}

/// Both masks as one that broadcasts to `scores`. Undefined if there is none.
template <class T>
[[gnu::noinline]] Tensor<T> merged_masks(const nn::AttentionMasks<T>& masks, const Shape& scores) {
  constexpr std::string_view op = "MultiheadAttention";
  const int heads = scores.rank() - 3;
  Tensor<T> merged;
  if (const auto& mask = masks.attn_mask.added; mask.defined()) {
    const Shape shared = scores.slice(heads + 1, heads + 3), each = shared.inserted(0, scores.product(0, heads + 1));
    if (mask.shape() != shared && mask.shape() != each) {
      fail(op, {"'attn_mask' has shape ", mask.shape(), ", expected ", shared, " or ", each, "."});
    }
    merged = reshape(mask, mask.rank() == 2 ? shared : scores);
  }
  if (const auto& mask = masks.key_padding_mask.added; mask.defined()) {
    check_shape(op, "key_padding_mask", mask.shape(), scores.erased(heads).erased(heads));
    const Tensor<T> padding = reshape(mask, scores.with(heads, 1).with(heads + 1, 1));
    merged = merged.defined() ? merged + padding : padding;
  }
  return merged;
}

/// The softmax that scaled_dot_product_attention never stores. As there, a query that sees no key gets zeros.
template <class T>
auto attention_weights(const auto& q, const auto& k, Tensor<T> mask, bool is_causal) {
  constexpr float never = -std::numeric_limits<float>::infinity();
  const auto scores = matmul(q * (1 / __builtin_sqrt(static_cast<double>(q.size(-1)))), transpose(k, -2, -1));
  if (is_causal) {
    const OnDevice beside(q.device());
    const Tensor<T> future = triu(full<T>({q.size(-2), k.size(-2)}, never), 1);
    mask = mask.defined() ? mask + future : future;
  }
  if (!mask.defined()) return softmax(scores, -1);
  const Tensor<bool> blind = all(mask == never, {-1}, true);
  return where(blind, 0, softmax(scores + where(blind, 0, mask), -1));
}

}  // namespace detail

namespace nn {

struct MultiheadAttentionOptions {
  /// The chance that an attention weight is dropped, in training.
  double dropout = 0;
  bool bias = true;
  /// The features of keys and of values: embed_dim unless given.
  std::optional<Index> kdim = {}, vdim = {};
  bool batch_first = false;
};

template <class X>
struct AttentionResult {
  X output, weights;
  WEFT_FIELDS(AttentionResult, output, weights);
};

/// A query (L, N, embed_dim), key (S, N, kdim) and value (S, N, vdim) give (L, N, embed_dim). With batch_first N comes
/// first, and a single sequence has no N.
template <class P = float>
struct MultiheadAttention {
  using Masks = AttentionMasks<ElementOf<P>>;

  /// The first holds the other three, one above another, unless kdim or vdim differ from embed_dim.
  Parameter<detail::Flat<P>> in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias;
  Linear<P> out_proj;
  Index num_heads;
  Dropout dropout;
  bool batch_first;
  WEFT_MODULE(MultiheadAttention, in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, out_proj,
              num_heads, dropout, batch_first);

  MultiheadAttention(Index embed_dim, Index heads, const MultiheadAttentionOptions& options = {})
      : out_proj(detail::check_at_least(name, "embed_dim", embed_dim, 1), embed_dim, {.bias = false}),
        num_heads(detail::check_at_least(name, "num_heads", heads, 1)),
        dropout{detail::check_probability(name, "dropout", options.dropout)},
        batch_first(options.batch_first) {
    using Q = detail::Flat<P>;
    if (embed_dim % heads != 0) {
      detail::fail(name, {"'num_heads' is ", heads, ", expected a divisor of 'embed_dim', ", embed_dim, "."});
    }
    const Index kdim = detail::check_at_least(name, "kdim", options.kdim.value_or(embed_dim));
    const Index vdim = detail::check_at_least(name, "vdim", options.vdim.value_or(embed_dim));
    if (kdim == embed_dim && vdim == embed_dim) {
      in_proj_weight = detail::xavier_parameter<Q>({3 * embed_dim, embed_dim});
    } else {
      q_proj_weight = detail::xavier_parameter<Q>({embed_dim, embed_dim});
      k_proj_weight = detail::xavier_parameter<Q>({embed_dim, kdim});
      v_proj_weight = detail::xavier_parameter<Q>({embed_dim, vdim});
    }
    in_proj_bias = detail::constant_parameter<Q>(options.bias, {3 * embed_dim}, 0);
    out_proj.bias = detail::constant_parameter<Q>(options.bias, {embed_dim}, 0);
  }

  void reset_parameters() const {
    for (const auto* weight : {&in_proj_weight, &q_proj_weight, &k_proj_weight, &v_proj_weight}) {
      if (weight->defined()) init::xavier_uniform_(*weight);
    }
    detail::reset_constant(0, in_proj_bias, out_proj.bias);
  }

  /// The output alone, for which the attention weights are never stored.
  auto operator()(const TensorLike auto& query, const TensorLike auto& key, const TensorLike auto& value,
                  const Masks& masks = {}) const {
    const auto mask = detail::merged_masks(masks, scores_shape(query.shape(), key.shape(), value.shape()));
    const auto [q, k, v] = project(query, key, value);
    const AttentionOptions options{.dropout_p = dropout.training ? dropout.p : 0, .is_causal = masks.is_causal};
    return join_heads(scaled_dot_product_attention(q, k, v, mask, options));
  }

  /// The output and the attention weights, after dropout: (N, L, S), or (N, num_heads, L, S) unless averaged.
  auto with_weights(const TensorLike auto& query, const TensorLike auto& key, const TensorLike auto& value,
                    const Masks& masks = {}, bool average_attn_weights = true) const {
    const auto mask = detail::merged_masks(masks, scores_shape(query.shape(), key.shape(), value.shape()));
    const auto [q, k, v] = project(query, key, value);
    const auto weights = dropout(detail::attention_weights(q, k, mask, masks.is_causal));
    auto output = join_heads(matmul(weights, v));
    return AttentionResult<decltype(output)>{output, average_attn_weights ? mean(weights, {-3}) : weights};
  }

 private:
  static constexpr std::string_view name = "MultiheadAttention";

  Shape scores_shape(const Shape& query, const Shape& key, const Shape& value) const {
    const auto features = [&](const auto& own) { return (own.defined() ? own : in_proj_weight).size(1); };
    return detail::checked_scores(query, key, value,
                                  {features(q_proj_weight), features(k_proj_weight), features(v_proj_weight)},
                                  num_heads, batch_first);
  }

  /// Where time runs in the input, given the rank of its heads.
  Index time_axis(int rank) const { return batch_first && rank == 4 ? 1 : 0; }

  /// Three views of shape (N, num_heads, steps, features of a head).
  auto project(const auto& query, const auto& key, const auto& value) const {
    decltype(chunk<3>(in_proj_bias)) biases;
    if (in_proj_bias.defined()) biases = chunk<3>(in_proj_bias);
    const auto heads = [&](const auto& x, const auto& weight, const auto& bias) {
      const auto all = unflatten(linear(x, weight, bias), -1, {num_heads, weight.size(0) / num_heads});
      return movedim(all, time_axis(all.rank()), -2);
    };
    const auto with = [&](const auto& for_q, const auto& for_k, const auto& for_v) {
      return std::tuple{heads(query, for_q, biases[0]), heads(key, for_k, biases[1]), heads(value, for_v, biases[2])};
    };
    if (!in_proj_weight.defined()) return with(q_proj_weight, k_proj_weight, v_proj_weight);
    const auto parts = chunk<3>(in_proj_weight);
    return with(parts[0], parts[1], parts[2]);
  }

  auto join_heads(const auto& heads) const {
    return out_proj(flatten(movedim(heads, -2, time_axis(heads.rank())), -2));
  }
};

}  // namespace nn
}  // namespace weft
