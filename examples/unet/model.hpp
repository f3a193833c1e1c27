#pragma once

#include <cmath>
#include <optional>
#include <weft/weft.hpp>

// The U-Net. Feature maps are (batch, channels, height, width), and keep the layout of the input throughout.
namespace examples::unet {

using namespace weft;

inline constexpr Index groups = 8, heads = 4;

template <class P>
struct Block {
  nn::Conv2d<P> conv;
  nn::GroupNorm<P> norm;
  WEFT_MODULE(Block, conv, norm);

  Block(Index in, Index out) : conv(in, out, 3, {.padding = 1}), norm(groups, out) {}

  auto operator()(const auto& x) const { return silu(norm(conv(x))); }
  auto operator()(const auto& x, const auto& scale, const auto& shift) const {
    return silu(norm(conv(x)) * (scale + 1) + shift);
  }
};

/// Each pixel attends to all the others.
template <class P>
struct Attention {
  nn::LayerNorm<P> norm;
  nn::Linear<P> qkv, out;
  WEFT_MODULE(Attention, norm, qkv, out);

  explicit Attention(Index dim) : norm(dim), qkv(dim, 3 * dim, {.bias = false}), out(dim, dim) {}

  auto operator()(const auto& x) const {
    // A view in either layout. For contiguous maps, it is what sends channels-last gradients back.
    const auto tokens = rearrange<"b c h w -> b (h w) c">(x);
    const auto [q, k, v] = unbind<3>(
        rearrange<"b n (part head d) -> part b head n d">(qkv(norm(tokens)), axis<"part">(3), axis<"head">(heads)));
    const auto mixed = rearrange<"b head n d -> b n (head d)">(scaled_dot_product_attention(q, k, v));
    return rearrange<"b (h w) c -> b c h w">(out(mixed) + tokens, axis<"h">(x.size(2)));
  }
};

/// `Extra` is a further layer between the two convolutions. extra_attention.hpp has one.
template <class P, class Extra = nn::Identity>
struct ResnetBlock {
  nn::Linear<P> cond;
  Block<P> block1;
  std::optional<Attention<P>> attention;
  Extra extra;
  Block<P> block2;
  std::optional<nn::Conv2d<P>> skip;
  WEFT_MODULE(ResnetBlock, cond, block1, attention, extra, block2, skip);

  ResnetBlock(Index in, Index out, Index conditions, bool attends = false)
      : cond(conditions, 2 * out), block1(in, out), block2(out, out) {
    if (attends) attention.emplace(out);
    if (in != out) skip.emplace(in, out, 1);
  }

  Index width() const { return block2.conv.weight.size(0); }

  /// `condition` is (batch, conditions), and sets a scale and a shift for each channel. `context` is for `extra`.
  auto operator()(const auto& x, const auto& condition, const auto&... context) const {
    const auto [scale, shift] = chunk<2>(reshape(cond(condition), {x.size(0), -1, 1, 1}), 1);
    auto h = block1(x, scale, shift);
    if (attention) h = (*attention)(h);
    return block2(extra(h, context...)) + (skip ? (*skip)(x) : x);
  }
};

/// The sines and cosines of each noise level at `dim / 2` rates, from 1 down to 1 / 10,000.
template <class T>
Tensor<T> sinusoids(const Tensor<i64>& levels, Index dim) {
  const OnDevice beside(levels.device());
  const auto angles = unsqueeze(cast<T>(levels), 1) * exp(linspace<T>(0, -std::log(10'000), dim / 2));
  return cat({sin(angles), cos(angles)}, 1);
}

template <class P, class Extra = nn::Identity>
struct UNet {
  Index dim = 32, channels = 1, classes = 10;

  nn::Linear<P> time1{dim, 4 * dim}, time2{4 * dim, 4 * dim};
  nn::Embedding<P> label{classes, 4 * dim};
  nn::Conv2d<P> stem{channels, dim, 3, {.padding = 1}};
  ResnetBlock<P, Extra> enc1{dim, dim, 4 * dim};
  nn::Conv2d<P> down1{dim, 2 * dim, 4, {.stride = 2, .padding = 1}};
  ResnetBlock<P, Extra> enc2{2 * dim, 2 * dim, 4 * dim};
  nn::Conv2d<P> down2{2 * dim, 4 * dim, 4, {.stride = 2, .padding = 1}};
  ResnetBlock<P, Extra> mid{4 * dim, 4 * dim, 4 * dim, /*attends=*/true};
  nn::Conv2d<P> up2{4 * dim, 2 * dim, 3, {.padding = 1}};
  ResnetBlock<P, Extra> dec2{4 * dim, 2 * dim, 4 * dim};
  nn::Conv2d<P> up1{2 * dim, dim, 3, {.padding = 1}};
  ResnetBlock<P, Extra> dec1{2 * dim, dim, 4 * dim};
  nn::Conv2d<P> head{dim, channels, 1};
  WEFT_FIELDS(UNet, dim, channels, classes, time1, time2, label, stem, enc1, down1, enc2, down2, mid, up2, dec2, up1,
              dec1, head);

  /// Predicts the noise in `x`, given each image's noise level and class. The height and width must divide by 4.
  auto operator()(const auto& x, const Tensor<i64>& levels, const Tensor<i64>& labels, const auto&... context) const {
    const auto condition = silu(time2(gelu(time1(sinusoids<ElementOf<P>>(levels, dim)))) + label(labels));
    const auto doubled = [](const auto& maps) { return interpolate(maps, {.scale_factor = 2}); };

    const auto h1 = enc1(stem(x), condition, context...);
    const auto h2 = enc2(down1(h1), condition, context...);
    const auto h3 = mid(down2(h2), condition, context...);
    const auto g2 = dec2(cat({up2(doubled(h3)), h2}, 1), condition, context...);
    const auto g1 = dec1(cat({up1(doubled(g2)), h1}, 1), condition, context...);
    return head(g1);
  }
};

}  // namespace examples::unet
