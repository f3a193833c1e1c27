#pragma once

#include <cstdint>
#include <string_view>

#include "weft/cpu/max_pool.hpp"
#include "weft/cpu/resample.hpp"
#include "weft/gpu/windows.hpp"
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

  /// With adaptive windows from one list of spatial sizes to another.
  [[gnu::noinline]] PoolShape pooled(const Shape& from, const Shape& to) const {
    PoolShape pool{count, channels};
    for (int axis = 0; axis < to.rank(); ++axis) pool.axes[3 - to.rank() + axis] = {from[axis], to[axis]};
    return pool;
  }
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
/// It may have a `pool_on_gpu`, which is tried first there.
template <class Rule>
struct Resample {
  static constexpr std::string_view name = Rule::name;
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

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
    if (result.numel() == 0 || result.device().is_meta()) return to_dense(result, layout);
    const DynTensor<T> source = packed(x, images.layout);
    const PoolShape sizes = images.pooled(from, to);
    const auto list = [&](int slot, kernels::TapSink sink) {
      const int axis = slot - 3 + from.rank();
      if (axis < 0) return sink(0, 0, 1);
      rule.template taps<Compute<T>>(axis, from[axis], to[axis], sink);
    };
    if (result.device().is_cpu()) {
      kernels::Resampling<Compute<T>> resampling{images.count, images.channels, {}};
      for (int slot = 0; slot < 3; ++slot) {
        resampling.axes[slot].build(sizes.axes[slot].inputs, sizes.axes[slot].outputs, transposed,
                                    [&](kernels::TapSink sink) { list(slot, sink); });
      }
      kernels::resample<T>(resampling, source.data(), result.data());
    } else if (!ran_as_pool(sizes, source, result)) {
      gpu::table<gpu::Windows>().resample(sizes, list, transposed, gpu_view(source), gpu_view(result));
    }
    return to_dense(result, layout);
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(Resample{rule, from, to, grad.layout(), !transposed}, grad));
  }

  bool ran_as_pool([[maybe_unused]] const PoolShape& sizes, [[maybe_unused]] const TensorBase& x,
                   [[maybe_unused]] const TensorBase& result) const {
    if constexpr (requires { &Rule::pool_on_gpu; }) {
      return rule.pool_on_gpu(sizes, transposed, x, result);
    } else {
      return false;
    }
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

inline void list_adaptive_means(Index inputs, Index outputs, kernels::TapSink sink) {
  for (Index output = 0; output < outputs; ++output) {
    const WindowSpan span = WindowAxis{inputs, outputs}.span(output);
    for (Index at = span.first; at < span.end; ++at) sink(output, at, 1 / static_cast<double>(span.end - span.first));
  }
}

}  // namespace weft::detail
