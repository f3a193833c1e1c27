#pragma once

#include <cmath>

#include "lines.cuh"
#include "platform.cuh"

// Softmax and its logarithm along any axis, and the one class of that logarithm which cross-entropy needs.
namespace weft::detail::gpu::linewise {

/// A line's largest element, and the sum of its exponentials once that is taken away.
template <class C>
struct Exponentials {
  C top, total;
};

template <class T, class C = Compute<T>>
WEFT_DEVICE Exponentials<C> sum_exponentials(const Lane& lane, const T* input) {
  const auto top =
      static_cast<C>(lane.fold<double>(Greatest{}, [&](Place at) { return static_cast<C>(input[at.offset]); }));
  const double total =
      lane.fold<double>(Add{}, [&](Place at) { return std::exp(static_cast<C>(input[at.offset]) - top); });
  return {top, static_cast<C>(total)};
}

template <class T, class C = Compute<T>>
struct SoftmaxLines {
  bool logarithmic;
  const T* input;
  T* output;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const Exponentials<C> found = sum_exponentials(lane, input);
    const auto shifted = [&](Place at) { return static_cast<C>(input[at.offset]) - found.top; };
    if (logarithmic) {
      const C logarithm = std::log(found.total);
      lane.write(output, [&](Place at) { return shifted(at) - logarithm; });
    } else {
      const C share = 1 / found.total;
      lane.write(output, [&](Place at) { return std::exp(shifted(at)) * share; });
    }
  }
};

template <class T, class C = Compute<T>>
struct SoftmaxGradient {
  bool logarithmic;
  const T *grad, *output;
  T* grad_input;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const auto g = [&](Place at) { return static_cast<C>(grad[at.offset]); };
    const auto y = [&](Place at) { return static_cast<C>(output[at.offset]); };
    if (logarithmic) {
      const auto total = static_cast<C>(lane.fold<double>(Add{}, g));
      lane.write(grad_input, [&](Place at) { return g(at) - std::exp(y(at)) * total; });
    } else {
      const auto total = static_cast<C>(lane.fold<double>(Add{}, [&](Place at) { return g(at) * y(at); }));
      lane.write(grad_input, [&](Place at) { return y(at) * (g(at) - total); });
    }
  }
};

/// The ids have been checked.
template <class T, class C = Compute<T>>
struct PickLogProbability {
  const T* logits;
  const i64* ids;
  C* result;
  Exponentials<C>* statistics;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const Exponentials<C> found = sum_exponentials(lane, logits);
    if (!lane.leads()) return;
    const Index row = lane.line();
    statistics[row] = found;
    result[row] = (static_cast<C>(logits[lane.offset_of(ids[row])]) - found.top) - std::log(found.total);
  }
};

template <class T, class C = Compute<T>>
struct PickedGradient {
  const T* logits;
  const i64* ids;
  const Exponentials<C>* statistics;
  const C* grad;
  T* result;

  WEFT_DEVICE void operator()(const Lane& lane) const {
    const Index row = lane.line(), id = ids[row];
    const C top = statistics[row].top, upstream = grad[row], factor = -upstream / statistics[row].total;
    lane.write(result, [&](Place at) {
      return std::exp(static_cast<C>(logits[at.offset]) - top) * factor + (at.position == id ? upstream : 0);
    });
  }
};

}  // namespace weft::detail::gpu::linewise
