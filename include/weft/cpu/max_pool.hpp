#pragma once

#include <limits>

#include "weft/core/window_axis.hpp"
#include "weft/cpu/matrix.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// The window of each output position along one axis. None is empty.
struct Windows {
  Index inputs = 1, outputs = 1;
  const WindowSpan* spans = nullptr;
};

/// Data of (images, three spatial axes, channels). A contiguous tensor has an image for each plane, and one channel.
struct MaxPooling {
  Index images, channels;
  Windows axes[3];

  Index inputs() const { return axes[0].inputs * axes[1].inputs * axes[2].inputs; }
  Index outputs() const { return axes[0].outputs * axes[1].outputs * axes[2].outputs; }
};

namespace max_pool_parts {

template <class Int, int N>
[[gnu::always_inline]] inline void store_positions(i64* to, Vec<Int, N> positions, Index count) {
  if constexpr (N == lanes<i64>) {
    store(to, positions, count);
  } else {
    store(to, convert<i64>(low_half(positions)), count);
    if (count > N / 2) store(to + N / 2, convert<i64>(high_half(positions)), count - N / 2);
  }
}

/// Outputs [begin, end) of one image, whose `input` starts at position `origin`. Of equal values the first wins, and of
/// NaNs the last, as in PyTorch.
template <class T>
[[gnu::noinline]] void pool_pixels(const MaxPooling& p, Index channels, const T* input, Index origin, Index begin,
                                   Index end, T* values, i64* positions) {
  using Real = Compute<T>;
  using Positions = typename Vec<Real>::Mask;
  const auto [depth, height, width] = p.axes;
  Index x = begin % width.outputs, y = begin / width.outputs % height.outputs,
        z = begin / width.outputs / height.outputs;
  for (Index out = 0; out < (end - begin) * channels; out += channels) {
    const WindowSpan slabs = depth.spans[z], rows = height.spans[y], columns = width.spans[x];
    for (Index channel = 0; channel < channels; channel += lanes<T>) {
      const Index count = channels - channel;
      Vec<Real> best = -std::numeric_limits<Real>::infinity();
      Positions place = (slabs.first * height.inputs + rows.first) * width.inputs + columns.first;
      for (Index slab = slabs.first; slab < slabs.end; slab += slabs.step) {
        for (Index row = rows.first; row < rows.end; row += rows.step) {
          const Index line = (slab * height.inputs + row) * width.inputs;
          for (Index at = line + columns.first; at < line + columns.end; at += columns.step) {
            const Vec<Real> value = load(input + (at - origin) * channels + channel, count);
            place = where(value != value, Positions(at), where(value > best, Positions(at), place));
            best = where(value != value, value, max(value, best));
          }
        }
      }
      store(values + out + channel, best, count);
      if (positions) store_positions(positions + out + channel, place, count);
    }
    if (++x < width.outputs) continue;
    x = 0;
    if (++y == height.outputs) y = 0, ++z;
  }
}

/// With one channel, a band of a vector's worth of images is transposed, so that the images serve as channels.
template <class T>
void across_images(const MaxPooling& p, const T* input, T* values, i64* positions) {
  using Real = Compute<T>;
  constexpr Index group = lanes<T>, band_pixels = 512;
  const Windows& outer = p.axes[p.axes[0].inputs * p.axes[0].outputs > 1   ? 0
                                : p.axes[1].inputs * p.axes[1].outputs > 1 ? 1
                                                                           : 2];
  const Index inputs = p.inputs(), outputs = p.outputs();
  const Index row_inputs = inputs / outer.inputs, row_outputs = outputs / outer.outputs;
  const Index band = even_part(outer.outputs, larger(band_pixels / row_outputs, 2)),
              bands = ceil_div(outer.outputs, band);
  const Index grain = grain_for(group * (inputs + outputs) / bands);
  parallel_for(ceil_div(p.images, group) * bands, grain, [&](Index begin, Index end) {
    LazyScratch<Real> turned;
    const Scratch<Real> best(band * row_outputs * group);
    const Scratch<i64> places(band * row_outputs * group);
    for (Index task = begin; task < end; ++task) {
      const Index image = task / bands * group, count = smaller(group, p.images - image);
      const Index top = task % bands * band, bottom = smaller(top + band, outer.outputs);
      Index low = outer.inputs, high = 0;
      for (Index row = top; row < bottom; ++row) {
        low = smaller(low, outer.spans[row].first);
        high = larger(high, outer.spans[row].end);
      }
      const Index origin = low * row_inputs, span = (high - low) * row_inputs;
      const Index first = top * row_outputs, pixels = (bottom - top) * row_outputs;
      Real* const staged = turned.reserve(span * group);
      InputMatrix<Real>(input + image * inputs + origin, 1, inputs).read(staged, group, span, count, true);
      pool_pixels(p, group, staged, origin, first, first + pixels, best.data(), positions ? places.data() : nullptr);
      OutputMatrix<Real>(values + image * outputs + first, 1, outputs).write(best.data(), group, pixels, count);
      for (Index lane = 0; positions && lane < count; ++lane) {
        i64* const to = positions + (image + lane) * outputs + first;
        for (Index pixel = 0; pixel < pixels; ++pixel) to[pixel] = places[pixel * group + lane];
      }
    }
  });
}

}  // namespace max_pool_parts

/// The largest value in each window and, unless `positions` is null, its place in the image, which must fit a lane. The
/// output must not be empty.
template <class T>
[[gnu::noinline]] void max_pool(const MaxPooling& p, const T* input, T* values, i64* positions) {
  if (p.channels == 1) return max_pool_parts::across_images(p, input, values, positions);
  const Index inputs = p.inputs(), outputs = p.outputs();
  parallel_for(p.images * outputs, grain_for(p.channels * (2 + inputs / outputs)), [&](Index begin, Index end) {
    while (begin < end) {
      const Index image = begin / outputs, first = begin % outputs, count = smaller(outputs - first, end - begin);
      max_pool_parts::pool_pixels(p, p.channels, input + image * inputs * p.channels, 0, first, first + count,
                                  values + begin * p.channels, positions ? positions + begin * p.channels : nullptr);
      begin += count;
    }
  });
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
