#pragma once

#include <cstdint>
#include <string_view>

#include "weft/cpu/max_pool.hpp"
#include "weft/cpu/resample.hpp"
#include "weft/ops/operands.hpp"

// The op behind interpolation and average pooling. Its derivative is itself, with each axis's map transposed.
namespace weft::detail {

/// How a kernel sees a tensor whose last `spatial` axes are its positions.
struct Images {
  /// An input with no batch axis is worked on as contiguous, as its axis 1 is not the channels.
  LayoutKind layout;
  Index count, channels;

  Images(const Shape& shape, int spatial, LayoutKind given)
      : layout(shape.rank() == spatial + 2 ? dense_kind(given) : LayoutKind::contiguous),
        count(layout == LayoutKind::channels_last ? shape[0] : shape.product(0, shape.rank() - spatial)),
        channels(layout == LayoutKind::channels_last ? shape[1] : 1) {}
};

/// Throws unless each of the values is `least` or more, and too small to overflow a position.
[[gnu::noinline]] inline void check_setting(std::string_view op, std::string_view argument, const Shape& setting,
                                            Index least) {
  for (const Index value : setting) {
    if (value < least || value > INT32_MAX) {
      fail(op, {"'", argument, "' is ", setting, ", expected values from ", least, " to ", INT32_MAX, "."});
    }
  }
}

/// A Rule has a `name`, and `taps<Real>(axis, inputs, outputs, sink)`, which lists the map along one spatial axis.
template <class Rule>
struct Resample {
  static constexpr std::string_view name = Rule::name;
  static constexpr Saves saves = Saves::nothing;

  Rule rule;
  /// The spatial sizes before and after the map that the rule lists.
  Shape from, to;
  LayoutKind layout;
  bool transposed = false;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    Shape shape = x.shape().slice(0, x.rank() - from.rank());
    for (const Index size : transposed ? from : to) shape.push_back(size);
    const Images images(shape, from.rank(), layout);
    const DynTensor<T> result = fresh<T>(shape, images.layout);
    if (result.numel() != 0) {
      kernels::Resampling<Compute<T>> resampling{images.count, images.channels, {}};
      for (int slot = 0, axis = from.rank() - 3; slot < 3; ++slot, ++axis) {
        const Index inputs = axis < 0 ? 1 : from[axis], outputs = axis < 0 ? 1 : to[axis];
        resampling.axes[slot].build(inputs, outputs, transposed, [&](kernels::TapSink sink) {
          if (axis < 0) return sink(0, 0, 1);
          rule.template taps<Compute<T>>(axis, inputs, outputs, sink);
        });
      }
      kernels::resample<T>(resampling, packed(x, images.layout).data(), result.data());
    }
    return to_dense(result, layout);
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(Resample{rule, from, to, grad.layout(), !transposed}, grad));
  }
};

template <class Rule, class T, class L>
Tensor<T, DenseOf<L>> resample(const Rule& rule, const Tensor<T, L>& x, const Shape& sizes) {
  if constexpr (require_floating<T>()) {
    const Shape from = x.shape().slice(x.rank() - sizes.rank(), x.rank());
    return dispatch<Tensor<T, DenseOf<L>>>(Resample<Rule>{rule, from, sizes, kind(x)}, x);
  } else {
    return {};
  }
}

/// Window `output` of `outputs` that cover `inputs` positions evenly: 5 into 3 gives [0, 2), [1, 4) and [3, 5).
inline kernels::Span adaptive_span(Index output, Index inputs, Index outputs) {
  return {output * inputs / outputs, ceil_div((output + 1) * inputs, outputs)};
}

inline void list_adaptive_means(Index inputs, Index outputs, kernels::TapSink sink) {
  for (Index output = 0; output < outputs; ++output) {
    const kernels::Span span = adaptive_span(output, inputs, outputs);
    for (Index at = span.first; at < span.end; ++at) sink(output, at, 1 / static_cast<double>(span.end - span.first));
  }
}

}  // namespace weft::detail
