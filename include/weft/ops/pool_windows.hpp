#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include "weft/ops/gather.hpp"
#include "weft/ops/resample.hpp"

// Where the windows of a pool lie, and the ops that take their mean and their maximum.
namespace weft::detail {

/// One value for each spatial axis. With no `kernel` the windows are adaptive.
struct PoolWindows {
  Shape kernel = {}, stride = {}, padding = {}, dilation = {};

  [[gnu::noinline]] WindowAxis along(int axis, Index inputs, Index outputs) const {
    if (kernel.empty()) return {inputs, outputs};
    return {inputs, outputs, kernel[axis], stride[axis], padding[axis], dilation[axis]};
  }

  /// The same sizes, with these windows.
  [[gnu::noinline]] PoolShape over(PoolShape pool) const {
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      WindowAxis& line = pool.axes[3 - kernel.rank() + axis];
      line = along(axis, line.inputs, line.outputs);
    }
    return pool;
  }
};

[[gnu::noinline]] inline void check_pool_input(std::string_view op, const Shape& shape, int spatial) {
  const int leading = shape.rank() - spatial;
  if (leading < 1 || leading > 2 || shape.product(leading, shape.rank()) == 0) {
    fail(op, {"'x' has shape ", shape, ", expected [batch, channels] or [channels], and then ", spatial,
              " spatial axes that are not empty."});
  }
}

/// Checks the settings, fills in the strides that were left at 0, and gives the spatial sizes of the result.
[[gnu::noinline]] inline Shape pooled_sizes(std::string_view op, const Shape& shape, PoolWindows& w, bool ceil_mode) {
  const int spatial = w.kernel.rank();
  check_pool_input(op, shape, spatial);
  if (w.stride == Shape::filled(spatial, 0)) w.stride = w.kernel;
  check_setting(op, "kernel_size", w.kernel, 1);
  check_setting(op, "stride", w.stride, 1);
  check_setting(op, "padding", w.padding, 0);
  check_setting(op, "dilation", w.dilation, 1);
  Shape sizes;
  for (int axis = 0; axis < spatial; ++axis) {
    const Index inputs = shape[shape.rank() - spatial + axis], stride = w.stride[axis], padding = w.padding[axis];
    if (padding > w.kernel[axis] / 2) {
      fail(op, {"'padding' is ", w.padding, ", expected at most half of 'kernel_size', ", w.kernel, "."});
    }
    const Index room =
        inputs + 2 * padding - (w.kernel[axis] - 1) * w.dilation[axis] - 1 + (ceil_mode ? stride - 1 : 0);
    Index outputs = room < 0 ? 0 : room / stride + 1;
    if (ceil_mode && (outputs - 1) * stride >= inputs + padding) --outputs;
    bool all_reach = outputs > 0;
    for (Index output = 0; all_reach && output < outputs && output * stride < padding; ++output) {
      all_reach = w.along(axis, inputs, outputs).span(output).first < inputs;
    }
    if (!all_reach) {
      fail(op, {"'x' has shape ", shape, ", expected one large enough for 'kernel_size' ", w.kernel, " with 'padding' ",
                w.padding, " and 'dilation' ", w.dilation, "."});
    }
    sizes.push_back(outputs);
  }
  return sizes;
}

[[gnu::noinline]] inline Shape adaptive_sizes(std::string_view op, const Shape& shape, const Shape& output_size) {
  check_pool_input(op, shape, output_size.rank());
  check_setting(op, "output_size", output_size, 0);
  return output_size;
}

/// A rule for Resample. A window's size is the product of its sides, so each axis can divide by its own.
struct AvgPool {
  static constexpr std::string_view name = "avg_pool";

  PoolWindows windows = {};
  bool count_include_pad = false;
  /// What to divide by instead, or 0.
  Index divisor = 0;

  template <class Real>
  void taps(int axis, Index inputs, Index outputs, kernels::TapSink sink) const {
    const WindowAxis line = windows.along(axis, inputs, outputs);
    for (Index output = 0; output < outputs; ++output) {
      const WindowSpan span = line.span(output);
      Index count = span.end - span.first;
      if (count_include_pad) {
        count = smaller(windows.kernel[axis], inputs + 2 * windows.padding[axis] - output * windows.stride[axis]);
      }
      if (divisor != 0) count = axis == 0 ? divisor : 1;
      for (Index at = span.first; at < span.end; ++at) sink(output, at, 1 / static_cast<double>(count));
    }
  }

  /// False if it is left to the taps.
  bool pool_on_gpu(const PoolShape& sizes, bool transposed, const TensorBase& x, const TensorBase& result) const {
    return divisor == 0 && gpu::table<gpu::Windows>().average_pool(windows.over(sizes), count_include_pad, transposed,
                                                                   gpu_view(x), gpu_view(result));
  }
};

struct MaxPool {
  static constexpr std::string_view name = "max_pool";
  static constexpr Saves saves = Saves::output;
  static constexpr bool auxiliary_outputs = true;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  PoolWindows windows;
  Shape sizes;
  LayoutKind layout;
  /// Otherwise the second output is empty.
  bool with_positions;

  template <class T>
  using Outputs = std::tuple<DynTensor<T>, DynTensor<i64>>;

  template <class T>
  Outputs<T> forward(const DynTensor<T>& x) const {
    const int spatial = sizes.rank(), leading = x.rank() - spatial;
    if (with_positions && sizeof(T) < 8 && x.shape().product(leading, x.rank()) > INT32_MAX) {
      fail(name, {"'x' has shape ", x.shape(), ", expected fewer than 2^31 positions in each channel."});
    }
    Shape shape = x.shape();
    for (int axis = 0; axis < spatial; ++axis) shape[leading + axis] = sizes[axis];
    const Images images(shape, spatial, layout);
    const DynTensor<T> values = fresh<T>(shape, images.layout);
    const DynTensor<i64> positions = fresh<i64>(with_positions ? shape : Shape{0}, images.layout);
    const PoolShape pool = windows.over(images.pooled(x.shape().slice(leading, x.rank()), sizes));
    if (values.numel() != 0 && values.device().is_cuda()) {
      gpu::table<gpu::Windows>().max_pool(pool, gpu_view(packed(x, images.layout)), gpu_view(values),
                                          with_positions ? gpu_view(positions) : gpu::View());
    } else if (values.numel() != 0 && values.device().is_cpu()) {
      kernels::MaxPooling pooling{pool.images, pool.channels, {}};
      const Array<WindowSpan> spans = list_windows(pool, pooling);
      kernels::max_pool<T>(pooling, packed(x, images.layout).data(), values.data(),
                           with_positions ? positions.data() : nullptr);
    }
    return {to_dense(values, layout), to_dense(positions, layout)};
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const Outputs<T>& outputs) const {
    const Shape& shape = result.shape(0);
    const Picks picks{shape, Images(shape, sizes.rank(), layout).layout, shape.rank() - sizes.rank(), sizes.rank()};
    result.set(0, dispatch<DynTensor<T>>(ScatterAdd{picks}, DynTensor<T>(), std::get<1>(outputs), grad));
  }

  /// Points the axes of `pooling` into the list that it returns.
  [[gnu::noinline]] static Array<WindowSpan> list_windows(const PoolShape& pool, kernels::MaxPooling& pooling) {
    Array<WindowSpan> spans(pool.axes[0].outputs + pool.axes[1].outputs + pool.axes[2].outputs);
    WindowSpan* next = spans.begin();
    for (int slot = 0; slot < 3; ++slot) {
      const WindowAxis& axis = pool.axes[slot];
      pooling.axes[slot] = {axis.inputs, axis.outputs, next};
      for (Index output = 0; output < axis.outputs; ++output) *next++ = axis.span(output);
    }
    return spans;
  }
};

}  // namespace weft::detail
