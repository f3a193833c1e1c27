#pragma once

#include <concepts>

#include "weft/cpu/norm/group_norm.hpp"

// activation(group_norm(x, weight, bias) * scale + shift), where scale and shift are per sample and channel. Up to the
// activation that is a group norm in which each sample has a weight and a bias of its own.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// A value for each sample and channel, or with null `data` none.
template <class T>
struct PerChannel {
  const T* data = nullptr;
  Index sample_stride = 0, channel_stride = 0;

  double at(Index sample, Index channel, double absent) const {
    return data == nullptr ? absent : static_cast<Compute<T>>(data[sample * sample_stride + channel * channel_stride]);
  }
};

template <class T>
struct FusedNorm {
  NormSizes sizes;
  Index groups;
  double eps;
  const T* input;
  bool is_channels_last, activates;
  PerChannel<Compute<T>> weight, bias;
  PerChannel<T> scale, shift;
};

/// `weight` and `bias` are (channels), and `scale` and `shift` (samples, channels).
template <class T>
struct FusedNormGradients {
  T* input;
  Compute<T>*weight, *bias, *scale, *shift;
};

/// Each sample's own weights and biases, as (samples, channels).
template <class T>
struct SampleParameters {
  [[gnu::noinline]] explicit SampleParameters(const FusedNorm<T>& norm)
      : weights(norm.sizes.samples * norm.sizes.channels), biases(norm.sizes.samples * norm.sizes.channels) {
    for (Index sample = 0, at = 0; sample < norm.sizes.samples; ++sample) {
      for (Index channel = 0; channel < norm.sizes.channels; ++channel, ++at) {
        const double scale = norm.scale.at(sample, channel, 1), shift = norm.shift.at(sample, channel, 0);
        weights[at] = static_cast<Compute<T>>(norm.weight.at(0, channel, 1) * scale);
        biases[at] = static_cast<Compute<T>>(norm.bias.at(0, channel, 0) * scale + shift);
      }
    }
  }

  Scratch<Compute<T>> weights, biases;
};

/// output = f(the activation's argument, where it lies, how many lanes count).
template <class T, class F>
[[gnu::always_inline]] inline void map_normalised(contiguous /*layout*/, const Tile<T>& tile, F f) {
  using V = Vec<Compute<T>>;
  for (Index channel = 0; channel < tile.channels; ++channel) {
    const V center = tile.center[channel], scale = tile.input_scale[channel], shift = tile.shift[channel];
    const Index end = channel * tile.stride + tile.positions;
    for (Index at = end - tile.positions; at < end; at += V::size) {
      store(tile.output + at, f(fma(load(tile.input + at, end - at) - center, scale, shift), at, end - at), end - at);
    }
  }
}

template <class T, class F>
[[gnu::always_inline]] inline void map_normalised(channels_last /*layout*/, const Tile<T>& tile, F f) {
  for (Index position = 0; position < tile.positions; ++position) {
    for (Index channel = 0; channel < tile.channels; channel += lanes<T>) {
      const Index at = position * tile.stride + channel, count = tile.channels - channel;
      const auto d = load(tile.input + at, count) - load(tile.center + channel);
      const auto argument = fma(d, load(tile.input_scale + channel), load(tile.shift + channel));
      store(tile.output + at, f(argument, at, count), count);
    }
  }
}

/// The kernels for an input in Layout. Activation is a pointwise rule that saves its input.
///
/// Backward leaves the gradient of the activation's argument in `kept_grad`, in the input's layout. The two passes of a
/// plain group norm then find it there, in cache, so the activation's slope is worked out and the layout changed once.
template <class T, class Layout, class Activation>
class FusedTiles {
 public:
  static TileKernels<T> forward(bool activates) {
    TileKernels<T> kernels = tile_kernels<T, Layout, no_gradient>;
    if (activates) kernels.write = activate;
    return kernels;
  }

  static TileKernels<T> backward(bool activates, bool grad_is_channels_last) {
    const bool turns = grad_is_channels_last != is_channels_last;
    if (!turns && !activates) return plain;
    const auto first_pass = !activates ? sum<true, false> : turns ? sum<true, true> : sum<false, true>;
    return {first_pass, write, is_channels_last, grad_is_channels_last};
  }

 private:
  static constexpr bool is_channels_last = std::same_as<Layout, channels_last>;
  static constexpr const TileKernels<T>& plain = tile_kernels<T, Layout, Layout>;

  [[gnu::flatten]] static void activate(const Tile<T>& given) {
    const Tile<T> tile = given;
    map_normalised(Layout{}, tile, [](auto x, Index /*at*/, Index /*count*/) { return Activation::forward(x); });
  }

  [[gnu::noinline, gnu::flatten]] static void pass_activation(Tile<T> tile) {
    tile.output = tile.kept_grad;
    map_normalised(Layout{}, tile,
                   [&](auto x, Index at, Index count) { return Activation::backward(load(tile.grad + at, count), x); });
  }

  template <bool turns, bool activates>
  static void sum(const Tile<T>& given) {
    if (turns) turn_gradient(given, is_channels_last);
    if (activates) pass_activation(turns ? given.reading_kept_grad() : given);
    plain.sum(given.reading_kept_grad());
  }

  static void write(const Tile<T>& given) {
    Tile<T> tile = given.reading_kept_grad();
    tile.stream &= tile.kept_grad != tile.output;
    plain.write(tile);
  }
};

/// For an input that has elements.
template <class T, class Activation>
void fused_group_norm_forward(const FusedNorm<T>& norm, T* output, Moments* moments) {
  const TileKernels<T> kernels = norm.is_channels_last
                                     ? FusedTiles<T, channels_last, Activation>::forward(norm.activates)
                                     : FusedTiles<T, contiguous, Activation>::forward(norm.activates);
  const SampleParameters<T> own(norm);
  group_norm_forward(kernels, norm.sizes, norm.groups,
                     {norm.input, own.weights.data(), own.biases.data(), norm.eps, output, moments},
                     norm.sizes.channels);
}

/// Turns the gradients of each sample's own weights and biases, which are in `scale` and `shift`, into the real ones.
template <class T>
[[gnu::noinline]] void share_out(const FusedNorm<T>& norm, const FusedNormGradients<T>& gradients) {
  using C = Compute<T>;
  for (Index channel = 0; channel < norm.sizes.channels; ++channel) {
    const double weight = norm.weight.at(0, channel, 1), bias = norm.bias.at(0, channel, 0);
    double weight_total = 0, bias_total = 0;
    for (Index sample = 0, at = channel; sample < norm.sizes.samples; ++sample, at += norm.sizes.channels) {
      const double scale = norm.scale.at(sample, channel, 1), product = gradients.scale[at], sum = gradients.shift[at];
      weight_total += scale * product;
      bias_total += scale * sum;
      gradients.scale[at] = static_cast<C>(weight * product + bias * sum);
    }
    gradients.weight[channel] = static_cast<C>(weight_total);
    gradients.bias[channel] = static_cast<C>(bias_total);
  }
}

template <class T, class Activation>
[[gnu::noinline]] void fused_group_norm_backward(const FusedNorm<T>& norm, const T* grad, bool grad_is_channels_last,
                                                 const Moments* moments, const FusedNormGradients<T>& gradients) {
  const auto choose = norm.is_channels_last ? FusedTiles<T, channels_last, Activation>::backward
                                            : FusedTiles<T, contiguous, Activation>::backward;
  const TileKernels<T> kernels = choose(norm.activates, grad_is_channels_last);
  const SampleParameters<T> own(norm);
  const SlabPlan plan(norm.sizes, 1, norm.sizes.channels / norm.groups,
                      kernels.input_is_channels_last || kernels.grad_is_channels_last);
  const Index across = plan.slabs_across(), count = norm.sizes.samples * across;
  parallel_for(count, plan.grain(count), [&](Index begin, Index end) {
    Slab<T> slab(plan, kernels, norm.input, grad, gradients.input);
    for (Index index = begin; index < end; ++index) {
      const Index sample = index / across, row = sample * norm.sizes.channels;
      slab.move_to(sample, index % across);
      const Moments* const found = moments + sample * norm.groups + slab.first_channel() / plan.group_size;
      for (Index first = 0; first < slab.channels(); first += plan.group_size) {
        slab.set_forward(first, found[first / plan.group_size], norm.eps, &own.weights[row], &own.biases[row]);
      }
      slab.sum_tiles();
      for (Index first = 0; first < slab.channels(); first += plan.group_size) {
        slab.set_backward(first, found[first / plan.group_size], norm.eps, &own.weights[row], false);
      }
      for (Index channel = 0, at = row + slab.first_channel(); channel < slab.channels(); ++channel, ++at) {
        gradients.scale[at] = static_cast<Compute<T>>(slab.product(channel));
        gradients.shift[at] = static_cast<Compute<T>>(slab.sum(channel));
      }
      slab.write_tiles();
    }
  });
  share_out(norm, gradients);
}

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
