#pragma once

#include "lines.cuh"
#include "moments.cuh"
#include "platform.cuh"
#include "weft/gpu/norms.hpp"

// LayerNorm and RMSNorm. A team sums a row and then writes it, while it is still in cache.
namespace weft::detail::gpu::linewise {

/// (x - mean) / deviation, for a mean that has more digits than a C.
template <class C>
struct Standardiser {
  C center, scale, shift;

  static WEFT_DEVICE Standardiser of(const Moments& moments, double eps) {
    const double inverse = inverse_deviation(moments, eps);
    const auto rounded = static_cast<C>(moments.mean);
    return {rounded, static_cast<C>(inverse), static_cast<C>((rounded - moments.mean) * inverse)};
  }
  constexpr C operator()(C x) const { return (x - center) * scale + shift; }
};

template <class T, class C = Compute<T>>
struct NormaliseRows {
  const T* input;
  const C *weight, *bias;
  double eps;
  bool centered;
  T* output;
  Moments* moments;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const Moments found = measure(lane);
    if (lane.leads()) moments[lane.line()] = found;
    const auto standard = Standardiser<C>::of(found, eps);
    lane.write(output, [&](Place at) {
      return standard(input[at.offset]) * parameter(weight, at.position, 1) + parameter(bias, at.position, 0);
    });
  }

  WEFT_DEVICE Moments measure(const Lane& lane) const {
    if (centered) {
      const double origin = static_cast<C>(input[lane.offset_of(0)]);
      return moments_from(sums_about(lane, input, origin), origin, lane.length());
    }
    const double squares = lane.fold<double>(Add{}, [&](Place at) {
      const C x = input[at.offset];
      return x * x;
    });
    return moments_from({0, squares}, 0, lane.length());
  }
};

/// Writes the input's gradient, unless that is null, and leaves each row's Standardiser for SumColumns.
template <class T, class C = Compute<T>>
struct DifferentiateRows {
  const T *input, *grad;
  const C* weight;
  double eps;
  bool centered;
  const Moments* moments;
  Standardiser<C>* standardisers;
  T* grad_input;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const auto standard = Standardiser<C>::of(moments[lane.line()], eps);
    if (lane.leads()) standardisers[lane.line()] = standard;
    if (grad_input == nullptr) return;
    const auto weighted = [&](Place at) { return static_cast<C>(grad[at.offset]) * parameter(weight, at.position, 1); };
    const Sums total = lane.fold<Sums>(Add{}, [&](Place at) {
      const C g = weighted(at);
      return Pair<C>{g, g * standard(input[at.offset])};
    });
    const Sums means = total * (1 / static_cast<double>(lane.length()));
    const C level = centered ? static_cast<C>(means.first) : 0, slope = static_cast<C>(means.second);
    lane.write(grad_input,
               [&](Place at) { return (weighted(at) - level - standard(input[at.offset]) * slope) * standard.scale; });
  }
};

template <class T, class C = Compute<T>>
struct SumColumns {
  const T *input, *grad;
  const Standardiser<C>* standardisers;
  Sums* sums;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const Sums total = lane.fold<Sums>(Add{}, [&](Place at) {
      const C g = grad[at.offset];
      return Pair<C>{g, g * standardisers[at.position](input[at.offset])};
    });
    if (lane.leads()) sums[lane.slot()] = total;
  }
};

template <class T, class C = Compute<T>>
void normalise_rows(const RowNorm& norm, const NormForward& job) {
  if (norm.width == 0) return;
  launch_lines(job.input.device, Lines(norm.rows, norm.width, 1),
               NormaliseRows<T>{pointer<T>(job.input), pointer<C>(job.weight), pointer<C>(job.bias), job.eps,
                                norm.centered, pointer<T>(job.output), pointer<Moments>(job.moments)});
}

template <class T, class C = Compute<T>>
void differentiate_rows(const RowNorm& norm, const NormBackward& job) {
  if (norm.width == 0) return;
  const Device device = job.input.device;
  const T *const input = pointer<T>(job.input), *const grad = pointer<T>(job.grad);
  const Workspace<Standardiser<C>> standardisers(device, norm.rows);
  launch_lines(device, Lines(norm.rows, norm.width, 1),
               DifferentiateRows<T>{input, grad, pointer<C>(job.weight), job.eps, norm.centered,
                                    pointer<Moments>(job.moments), standardisers.data(), pointer<T>(job.grad_input)});

  const AffineGradients<C> affine{pointer<C>(job.grad_weight), pointer<C>(job.grad_bias)};
  if (!affine.wanted()) return;
  const Lines columns = Lines(1, norm.rows, norm.width).split();
  const Workspace<Sums> partial(device, norm.width * columns.parts);
  launch_lines(device, columns, SumColumns<T>{input, grad, standardisers.data(), partial.data()});
  add_up_affine(device, norm.width, partial.data(), columns.parts, affine);
}

}  // namespace weft::detail::gpu::linewise
