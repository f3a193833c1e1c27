#pragma once

#include <optional>
#include <weft/weft.hpp>

#include "unet/model.hpp"

// The U-Net's optional layers. A program that does not include this file compiles none of them.
namespace examples::unet {

/// (batch, tokens, width) -> (batch, heads, tokens, width / heads), as a view.
auto split_heads(const auto& tokens) { return rearrange<"b n (head d) -> b head n d">(tokens, axis<"head">(heads)); }

/// `x` plus what `out` makes of the heads' results, which are (batch, heads, pixels, channels / heads).
auto add_heads(const auto& x, const auto& out, const auto& mixed) {
  const auto tokens = out(rearrange<"b head n d -> b n (head d)">(mixed)) + rearrange<"b c h w -> b (h w) c">(x);
  return rearrange<"b (h w) c -> b c h w">(tokens, axis<"h">(x.size(2)));
}

/// Attention whose cost is linear in the pixels: each head sums up the map in one small matrix, which all pixels read.
template <class P>
struct LinearAttention {
  nn::LayerNorm<P> norm;
  nn::Linear<P> qkv, out;
  WEFT_MODULE(LinearAttention, norm, qkv, out);

  explicit LinearAttention(Index dim) : norm(dim), qkv(dim, 3 * dim, {.bias = false}), out(dim, dim) {}

  auto operator()(const auto& x) const {
    const auto [q, k, v] = chunk<3>(qkv(norm(rearrange<"b c h w -> b (h w) c">(x))), 2);
    const auto summary = matmul(transpose(split_heads(softmax(k, 1)), 2, 3), split_heads(v));
    return add_heads(x, out, matmul(softmax(split_heads(q), 3), summary));
  }
};

/// Each pixel attends to a sequence, such as the encoded words of a caption.
template <class P>
struct CrossAttention {
  nn::LayerNorm<P> norm, context_norm;
  nn::Linear<P> q, kv, out;
  WEFT_MODULE(CrossAttention, norm, context_norm, q, kv, out);

  CrossAttention(Index dim, Index context_dim)
      : norm(dim),
        context_norm(context_dim),
        q(dim, dim, {.bias = false}),
        kv(context_dim, 2 * dim, {.bias = false}),
        out(dim, dim) {}

  /// `context` is (batch, length, context_dim). `visible`, if defined, is (batch, length), and false for padding.
  auto operator()(const auto& x, const auto& context, const Tensor<bool>& visible = {}) const {
    const auto queries = split_heads(q(norm(rearrange<"b c h w -> b (h w) c">(x))));
    const auto [k, v] = chunk<2>(kv(context_norm(context)), 2);
    const auto mask = visible.defined() ? reshape(visible, {x.size(0), 1, 1, context.size(1)}) : visible;
    return add_heads(x, out, scaled_dot_product_attention(queries, split_heads(k), split_heads(v), mask));
  }
};

/// What a residual block can have between its convolutions. It starts with neither layer.
template <class P>
struct ExtraAttention {
  std::optional<LinearAttention<P>> linear;
  std::optional<CrossAttention<P>> cross;
  WEFT_FIELDS(ExtraAttention, linear, cross);

  auto operator()(auto x, const auto&... context) const {
    if (linear) x = (*linear)(x);
    if constexpr (sizeof...(context) > 0) {
      if (cross) x = (*cross)(x, context...);
    } else if (cross) {
      throw Error("UNet: got no 'context', expected (batch, length, context_dim), as the model has cross-attention.");
    }
    return x;
  }
};

/// A U-Net to which the two functions below can add layers. Without them it equals UNet<P>.
template <class P>
using AttentiveUNet = UNet<P, ExtraAttention<P>>;

/// In each block but the middle one, whose maps are small enough for full attention.
template <class P>
void add_linear_attention(AttentiveUNet<P>& model) {
  for (auto* block : {&model.enc1, &model.enc2, &model.dec2, &model.dec1}) block->extra.linear.emplace(block->width());
}

/// In each block below full resolution. The model is then called as `model(x, levels, labels, context[, visible])`.
template <class P>
void add_cross_attention(AttentiveUNet<P>& model, Index context_dim) {
  for (auto* block : {&model.enc2, &model.mid, &model.dec2}) block->extra.cross.emplace(block->width(), context_dim);
}

}  // namespace examples::unet
