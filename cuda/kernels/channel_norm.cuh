#pragma once

#include "lines.cuh"
#include "moments.cuh"
#include "norm_sets.cuh"
#include "norm_tiles.cuh"
#include "platform.cuh"
#include "weft/gpu/norms.hpp"

// GroupNorm and BatchNorm. Each direction is three launches: sum each plane, settle each set, and write each plane. So
// the forward reads the input twice and writes once, and the backward, in any pair of layouts, reads the input and the
// gradient twice and writes once.
namespace weft::detail::gpu::linewise {

template <class T>
struct MeasurePlanes {
  SetOrigins<T> origins;
  Sums* sums;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const Sums total = sums_about(lane, origins.input, origins(origins.sets.set_of(lane.line())));
    if (lane.leads()) sums[lane.slot()] = total;
  }
};

template <class T, class C = Compute<T>>
struct WritePlanes {
  const T* input;
  const PlaneFormula<C>* formulas;
  T* output;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const PlaneFormula<C> formula = formulas[lane.line()];
    lane.write(output, [&](Place at) { return formula(input[at.offset]); });
  }
};

template <class T, class C = Compute<T>>
struct SumGradient {
  const T *input, *grad;
  SetMoments<C> known;
  Sums* sums;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const C center = known.center(lane.line());
    const Sums total = lane.fold<Sums>(Add{}, [&](Place at) {
      const C x = input[at.offset], g = grad[at.offset];
      return Pair<C>{g, g * (x - center)};
    });
    if (lane.leads()) sums[lane.slot()] = known.standardised(lane.line(), total);
  }
};

template <class T, class C = Compute<T>>
struct WriteGradient {
  const T *input, *grad;
  const PlaneFormula<C>* formulas;
  T* grad_input;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const PlaneFormula<C> formula = formulas[lane.line()];
    lane.write(grad_input, [&](Place at) { return formula(input[at.offset], grad[at.offset]); });
  }
};

/// How a norm that has elements is shared out.
struct ChannelPlan {
  PlaneSets sets;
  bool input_is_channels_last, mixed;

  ChannelPlan(const ChannelNorm& norm, bool has_gradient)
      : sets{norm.sizes, norm.groups == 0 ? 0 : norm.sizes.channels / norm.groups},
        input_is_channels_last(norm.input_is_channels_last),
        mixed(has_gradient && norm.input_is_channels_last != norm.grad_is_channels_last) {
    NormSizes& sizes = sets.sizes;
    // With one position or one channel, both layouts are the same bytes.
    if (sizes.positions == 1 || sizes.channels == 1) input_is_channels_last = true, mixed = false;
    // In channels-last order, more samples of a batch are only more positions.
    if (norm.groups == 0 && input_is_channels_last && !mixed)
      sizes = {1, sizes.channels, sizes.samples * sizes.positions};
  }

  /// One line for each plane.
  Lines lines() const {
    const auto [samples, channels, positions] = sets.sizes;
    return (input_is_channels_last ? Lines(samples, positions, channels) : Lines(sets.planes(), positions, 1)).split();
  }
};

template <class T, class C = Compute<T>>
void normalise_channels(const ChannelNorm& norm, const NormForward& job) {
  if (norm.sizes.numel() == 0) return;
  const Device device = job.input.device;
  const ChannelPlan plan(norm, false);
  const Lines lines = plan.lines();
  const SetOrigins<T> origins{plan.sets, pointer<T>(job.input), plan.input_is_channels_last};
  const Workspace<Sums> partial(device, norm.fixed ? 0 : lines.count() * lines.parts);
  const Workspace<PlaneFormula<C>> formulas(device, lines.count());
  const PlaneSums sums{partial.data(), norm.fixed ? 1 : lines.parts};

  if (!norm.fixed) launch_lines(device, lines, MeasurePlanes<T>{origins, sums.data});
  launch_lines(device, sums.by_set(plan.sets),
               SettleForward<T>{origins, sums, pointer<C>(job.weight), pointer<C>(job.bias), job.eps, norm.fixed,
                                pointer<Moments>(job.moments), formulas.data()});
  launch_lines(device, lines, WritePlanes<T>{origins.input, formulas.data(), pointer<T>(job.output)});
}

template <class T, class C = Compute<T>>
void differentiate_channels(const ChannelNorm& norm, const NormBackward& job) {
  const Device device = job.input.device;
  const AffineGradients<C> affine{pointer<C>(job.grad_weight), pointer<C>(job.grad_bias)};
  if (norm.sizes.numel() == 0) return add_up_affine(device, norm.sizes.channels, nullptr, 0, affine);
  const T *const input = pointer<T>(job.input), *const grad = pointer<T>(job.grad);
  T* const grad_input = pointer<T>(job.grad_input);
  const ChannelPlan plan(norm, true);
  const Lines lines = plan.lines();
  const Tiling tiling(norm.sizes);
  const SetMoments<C> known{plan.sets, pointer<Moments>(job.moments), job.eps};
  const Index parts = plan.mixed ? tiling.parts : lines.parts;
  const Workspace<Sums> partial(device, lines.count() * parts);
  const Workspace<PlaneFormula<C>> formulas(device, lines.count());
  const PlaneSums sums{partial.data(), parts};

  if (!plan.mixed) {
    launch_lines(device, lines, SumGradient<T>{input, grad, known, sums.data});
  } else if (plan.input_is_channels_last) {
    launch(device, tiling.blocks(), SumMixedGradient<T, true>{tiling, input, grad, known, sums.data});
  } else {
    launch(device, tiling.blocks(), SumMixedGradient<T, false>{tiling, input, grad, known, sums.data});
  }

  const SettleBackward<C> settle{known,
                                 sums,
                                 pointer<C>(job.weight),
                                 norm.fixed,
                                 grad_input == nullptr ? nullptr : formulas.data(),
                                 affine,
                                 sums.by_set(plan.sets),
                                 sums.by_set({plan.sets.sizes, 0})};
  launch(device, settle.blocks(), settle);
  if (grad_input == nullptr) return;

  if (!plan.mixed) {
    launch_lines(device, lines, WriteGradient<T>{input, grad, formulas.data(), grad_input});
  } else if (plan.input_is_channels_last) {
    launch(device, tiling.blocks(), WriteMixedGradient<T, true>{tiling, input, grad, formulas.data(), grad_input});
  } else {
    launch(device, tiling.blocks(), WriteMixedGradient<T, false>{tiling, input, grad, formulas.data(), grad_input});
  }
}

}  // namespace weft::detail::gpu::linewise
