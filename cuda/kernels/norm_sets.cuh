#pragma once

#include "lines.cuh"
#include "moments.cuh"
#include "platform.cuh"

// The small middle step of GroupNorm and BatchNorm: from the sums over each plane to how that plane is written. A plane
// is one channel of one sample, and they are numbered sample * channels + channel.
namespace weft::detail::gpu::linewise {

/// Which planes are normalised together.
struct PlaneSets {
  NormSizes sizes;
  /// The adjacent planes that make a set, or 0 if a set is one channel of every sample.
  Index group_size;

  constexpr Index planes() const { return sizes.samples * sizes.channels; }
  constexpr Index count() const { return group_size == 0 ? sizes.channels : planes() / group_size; }
  constexpr Index members() const { return group_size == 0 ? sizes.samples : group_size; }
  constexpr Index elements() const { return members() * sizes.positions; }
  constexpr Index set_of(Index plane) const { return group_size == 0 ? plane % sizes.channels : plane / group_size; }
  constexpr Index plane(Index set, Index member) const {
    return group_size == 0 ? member * sizes.channels + set : set * group_size + member;
  }
  constexpr Index channel_of(Index plane) const { return plane % sizes.channels; }
};

/// The first element of each set, about which it is summed.
template <class T>
struct SetOrigins {
  PlaneSets sets;
  const T* input;
  bool is_channels_last;

  WEFT_DEVICE double operator()(Index set) const {
    const Index plane = sets.plane(set, 0), channel = is_channels_last ? sets.channel_of(plane) : 0;
    return static_cast<Compute<T>>(input[(plane - channel) * sets.sizes.positions + channel]);
  }
};

/// How one plane is written. It is aligned so as to be read with one load.
template <class C>
struct alignas(16) PlaneFormula {
  C center, input_scale, grad_scale, shift;

  constexpr C operator()(C input) const { return (input - center) * input_scale + shift; }
  constexpr C operator()(C input, C grad) const { return grad * grad_scale + (*this)(input); }
};

/// (planes, parts) sums.
struct PlaneSums {
  Sums* data;
  Index parts;

  /// One line for each set, through all the parts of its planes.
  Lines by_set(const PlaneSets& sets) const { return {sets.count(), sets.members() * parts, 1}; }

  /// The total over the lane's set, with each plane's sums multiplied by `factor(plane)`.
  WEFT_DEVICE Sums total(const Lane& lane, const PlaneSets& sets, const auto& factor) const {
    Sums total{};
    lane.each([&](Index position) {
      const Index plane = sets.plane(lane.line(), position / parts);
      total = total + data[plane * parts + position % parts] * factor(plane);
    });
    return lane.combine(total, Add{});
  }
  WEFT_DEVICE Sums total(const Lane& lane, const PlaneSets& sets) const {
    return total(lane, sets, [](Index /*plane*/) { return 1.0; });
  }

  /// Shares out the planes of the lane's set among its threads.
  WEFT_DEVICE void each_plane(const Lane& lane, const PlaneSets& sets, const auto& f) const {
    lane.each([&](Index position) {
      if (position < sets.members()) f(sets.plane(lane.line(), position));
    });
  }
};

/// Finds each set's moments, unless they are `fixed`, and has it written as (input - mean) / deviation * weight + bias.
template <class T, class C = Compute<T>>
struct SettleForward {
  SetOrigins<T> origins;
  PlaneSums sums;
  const C *weight, *bias;
  double eps;
  bool fixed;
  Moments* moments;
  PlaneFormula<C>* formulas;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const PlaneSets& sets = origins.sets;
    const Index set = lane.line();
    const Moments found = fixed ? moments[set] : moments_from(sums.total(lane, sets), origins(set), sets.elements());
    if (!fixed && lane.leads()) moments[set] = found;
    const double inverse = inverse_deviation(found, eps);
    const auto center = static_cast<C>(found.mean);
    sums.each_plane(lane, sets, [&](Index plane) {
      const Index channel = sets.channel_of(plane);
      const double scale = inverse * parameter(weight, channel, 1);
      const double shift = parameter(bias, channel, 0) - (found.mean - center) * scale;
      formulas[plane] = {center, static_cast<C>(scale), 0, static_cast<C>(shift)};
    });
  }
};

/// What the backward's first step needs to know about the sets.
template <class C>
struct SetMoments {
  PlaneSets sets;
  const Moments* moments;
  double eps;

  WEFT_DEVICE C center(Index plane) const { return static_cast<C>(moments[sets.set_of(plane)].mean); }

  /// From the sums of grad and of grad * (input - center) to those of grad and of grad * the standardised input.
  WEFT_DEVICE Sums standardised(Index plane, Sums sums) const {
    const Moments found = moments[sets.set_of(plane)];
    const double miss = found.mean - static_cast<C>(found.mean);
    return {sums.first, (sums.second - miss * sums.first) * inverse_deviation(found, eps)};
  }
};

/// The first blocks have each set written as the input's gradient, and the rest add up the parameters' gradients.
template <class C>
struct SettleBackward {
  using Shared = Exchange;

  SetMoments<C> known;
  PlaneSums sums;
  const C* weight;
  bool fixed;
  PlaneFormula<C>* formulas;
  AffineGradients<C> affine;
  Lines by_set, by_channel;

  constexpr Index set_blocks() const { return formulas == nullptr ? 0 : by_set.blocks(); }
  constexpr Index blocks() const { return set_blocks() + (affine.wanted() ? by_channel.blocks() : 0); }

  WEFT_DEVICE void operator()(const Block& block, Shared& shared) const {
    if (block.index() < set_blocks()) return settle(Lane(block, shared, by_set, block.index()));
    const Lane lane(block, shared, by_channel, block.index() - set_blocks());
    const Sums total = sums.total(lane, {known.sets.sizes, 0});
    if (lane.leads()) affine.store(lane.line(), total);
  }

  WEFT_DEVICE void settle(const Lane& lane) const {
    const PlaneSets& sets = known.sets;
    const auto factor = [&](Index plane) -> double { return parameter(weight, sets.channel_of(plane), 1); };
    const Sums total = fixed ? Sums{} : sums.total(lane, sets, factor);
    const Moments found = known.moments[lane.line()];
    const auto center = static_cast<C>(found.mean);
    const double inverse = inverse_deviation(found, known.eps), share = -inverse / static_cast<double>(sets.elements());
    const double slope = total.second * share * inverse, level = total.first * share - (found.mean - center) * slope;
    sums.each_plane(lane, sets, [&](Index plane) {
      formulas[plane] = {center, static_cast<C>(slope), static_cast<C>(factor(plane) * inverse), static_cast<C>(level)};
    });
  }
};

}  // namespace weft::detail::gpu::linewise
