#pragma once

#include "weft/core/function_ref.hpp"
#include "weft/cpu/matrix.hpp"
#include "weft/cpu/thread_pool.hpp"

// Interpolation, average pooling and their gradients are one thing: a sparse linear map along each spatial axis.
// Every output element is gathered by one thread, so there is nothing to clear and no order to agree on.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

template <class Real>
struct Tap {
  Index source;
  Real weight;
};

template <class Real>
struct TapList {
  const Tap<Real>* first;
  const Tap<Real>* last;

  const Tap<Real>* begin() const { return first; }
  const Tap<Real>* end() const { return last; }
};

/// Receives the entries of one axis's map: (output position, input position, weight).
using TapSink = FunctionRef<void(Index, Index, double)>;

/// For each output position along one axis, the input positions that it mixes.
template <class Real>
class Taps {
 public:
  /// `list` gives the entries of a map from `from` positions to `to`. It is called twice.
  [[gnu::noinline]] void build(Index from, Index to, bool transposed, FunctionRef<void(TapSink)> list) {
    inputs = transposed ? to : from;
    outputs = transposed ? from : to;
    first_ = first_space_.reserve(outputs + 2);
    for (Index at = 0; at < outputs + 2; ++at) first_[at] = 0;
    list([&](Index output, Index input, double weight) {
      ++first_[(transposed ? input : output) + 2];
      copies = copies && weight == 1;
    });
    for (Index at = 2; at < outputs + 2; ++at) {
      most = larger(most, first_[at]);
      copies = copies && first_[at] == 1;
      first_[at] += first_[at - 1];
    }
    taps_ = tap_space_.reserve(first_[outputs + 1]);
    list([&](Index output, Index input, double weight) {
      taps_[first_[(transposed ? input : output) + 1]++] = {transposed ? output : input, static_cast<Real>(weight)};
    });
  }

  /// The taps of `count` outputs from `output` on.
  TapList<Real> of(Index output, Index count = 1) const {
    return {taps_ + first_[output], taps_ + first_[output + count]};
  }

  Index inputs = 0, outputs = 0, most = 0;
  /// Whether each output is one input, unscaled.
  bool copies = true;

 private:
  LazyScratch<Index> first_space_;
  LazyScratch<Tap<Real>> tap_space_;
  Index* first_ = nullptr;
  Tap<Real>* taps_ = nullptr;
};

/// Data of (images, depth, height, width, channels). A contiguous tensor has an image for each plane, and one channel.
template <class Real>
struct Resampling {
  Index images = 0, channels = 0;
  Taps<Real> axes[3];

  Index inputs() const { return axes[0].inputs * axes[1].inputs * axes[2].inputs; }
  Index outputs() const { return axes[0].outputs * axes[1].outputs * axes[2].outputs; }
  Index lines() const { return images * axes[0].outputs * axes[1].outputs; }
};

/// Walks the output's lines in order, with no division after the first.
template <class Real>
class LineWalk {
 public:
  LineWalk(const Resampling<Real>& r, Index channels)
      : r_(r), channels_(channels), list_(r.axes[0].most * r.axes[1].most) {}

  /// The input lines that output line `line` mixes, as offsets in elements.
  [[gnu::always_inline]] TapList<Real> sources(Index line) {
    const auto& [depth, height, width] = r_.axes;
    if (line == line_ + 1 && ++y_ == height.outputs) {
      y_ = 0;
      if (++z_ == depth.outputs) z_ = 0, ++image_;
    } else if (line != line_ && line != line_ + 1) {
      y_ = line % height.outputs;
      z_ = line / height.outputs % depth.outputs;
      image_ = line / height.outputs / depth.outputs;
    }
    line_ = line;
    Tap<Real>* last = list_.data();
    for (const Tap<Real>& a : depth.of(z_)) {
      for (const Tap<Real>& b : height.of(y_)) {
        const Index source = (image_ * depth.inputs + a.source) * height.inputs + b.source;
        *last++ = {source * width.inputs * channels_, a.weight * b.weight};
      }
    }
    return {list_.data(), last};
  }

 private:
  const Resampling<Real>& r_;
  Index channels_;
  Scratch<Tap<Real>> list_;
  Index line_ = 0, image_ = 0, z_ = 0, y_ = 0;
};

namespace resample_parts {

inline constexpr Index piece = 256;

/// `count` channels of one pixel, in as many `vectors`. Each line is summed apart, so a large window loses few digits.
template <int vectors, class T, class Real>
[[gnu::always_inline]] inline void mix(const T* from, TapList<Real> lines, TapList<Real> columns, Index step, T* to,
                                       Index count) {
  Vec<Real> total[vectors] = {};
  for (const Tap<Real>& line : lines) {
    Vec<Real> part[vectors] = {};
    for (const Tap<Real>& column : columns) {
      const T* const pixel = from + line.source + column.source * step;
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) part[v] = fma(load(pixel + v * lanes<T>, count), column.weight, part[v]);
    }
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) total[v] = fma(part[v], line.weight, total[v]);
  }
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) store(to + v * lanes<T>, total[v], count);
}

/// Pixels [left, right) of one output line, at `count` of each pixel's `channels`.
template <class T, class Real>
[[gnu::noinline]] void mix_pixels(const Resampling<Real>& r, TapList<Real> lines, Index left, Index right,
                                  Index channels, Index count, const T* input, T* to) {
  const bool copies = r.axes[0].copies && r.axes[1].copies && r.axes[2].copies;
  for (Index x = left; x < right; ++x, to += channels) {
    const TapList<Real> columns = r.axes[2].of(x);
    Index at = 0;
    if (copies) {
      const T* const from = input + lines.first->source + columns.first->source * channels;
      for (; at < count; at += lanes<T>) store(to + at, load(from + at, count - at), count - at);
    }
    for (; at + 4 * lanes<T> <= count; at += 4 * lanes<T>)
      mix<4>(input + at, lines, columns, channels, to + at, lanes<T>);
    for (; at < count; at += lanes<T>) mix<1>(input + at, lines, columns, channels, to + at, count - at);
  }
}

/// Vectors run along the channels. A task is a piece of a line's pixels and channels.
template <class T, class Real>
void across_channels(const Resampling<Real>& r, const T* input, T* output) {
  const Index width = r.axes[2].outputs, channels = r.channels;
  const Index runs = ceil_div(width, piece), bands = ceil_div(channels, piece);
  const Index work = smaller(width, piece) * round_up(smaller(channels, piece), lanes<T>);
  const Index grain = grain_for(work * r.axes[0].most * r.axes[1].most * r.axes[2].most);
  parallel_for(r.lines() * runs * bands, grain, [&](Index begin, Index end) {
    LineWalk<Real> walk(r, channels);
    for (Index task = begin; task < end; ++task) {
      const Index line = task / (runs * bands), left = task / bands % runs * piece, low = task % bands * piece;
      mix_pixels(r, walk.sources(line), left, smaller(left + piece, width), channels, smaller(piece, channels - low),
                 input + low, output + (line * width + left) * channels + low);
    }
  });
}

/// Many small images of one channel are transposed a group at a time, so that the images serve as channels.
template <class T, class Real>
void across_images(const Resampling<Real>& r, const T* input, T* output) {
  const Index inputs = r.inputs(), outputs = r.outputs(), width = r.axes[2].outputs;
  const Index group = (inputs + outputs <= 256 ? 4 : 1) * lanes<T>;
  parallel_for(ceil_div(r.images, group), grain_for(group * (inputs + outputs)), [&](Index begin, Index end) {
    LineWalk<Real> walk(r, group);
    const Scratch<Real> turned(inputs * group), mixed(outputs * group);
    for (Index image = begin * group; image < end * group; image += group) {
      const Index count = smaller(group, r.images - image);
      InputMatrix<Real>(input + image * inputs, 1, inputs).read(turned.data(), group, inputs, count, true);
      for (Index line = 0; line * width < outputs; ++line) {
        mix_pixels(r, walk.sources(line), 0, width, group, count, turned.data(), &mixed[line * width * group]);
      }
      OutputMatrix<Real>(output + image * outputs, 1, outputs).write(mixed.data(), group, outputs, count);
    }
  });
}

/// For other images of one channel, lines are first mixed as they lie. A vector's worth of them is then transposed, so
/// that the mixing along the width has a line in each lane.
template <class T, class Real>
void across_lines(const Resampling<Real>& r, const T* input, T* output) {
  constexpr Index group = lanes<T>;
  const Taps<Real>& width = r.axes[2];
  const Index most_lines = r.axes[0].most * r.axes[1].most, runs = ceil_div(width.outputs, piece);
  const Index work = group * (width.inputs * most_lines + width.outputs * width.most) / runs;
  parallel_for(ceil_div(r.lines(), group) * runs, grain_for(work), [&](Index begin, Index end) {
    LineWalk<Real> walk(r, 1);
    LazyScratch<Real> space;
    for (Index task = begin; task < end; ++task) {
      const Index top = task / runs * group, count = smaller(group, r.lines() - top);
      const Index left = task % runs * piece, right = smaller(left + piece, width.outputs);
      Index low = width.inputs, high = 0;
      for (const Tap<Real>& tap : width.of(left, right - left)) {
        low = smaller(low, tap.source);
        high = larger(high, tap.source + 1);
      }
      const Index span = larger(high - low, 0), pitch = round_up(span, group);
      Real* const rows = space.reserve(group * (2 * pitch + piece));
      Real *const turned = rows + group * pitch, *const mixed = turned + group * pitch;
      for (Index k = 0; k < group; ++k) {
        const TapList<Real> lines = k < count ? walk.sources(top + k) : TapList<Real>{};
        for (Index at = 0; at < span; at += group) {
          Vec<Real> total =
              lines.first == lines.last ? 0.0 : -0.0;  // adding to -0 keeps the sign of a zero that is copied
          for (const Tap<Real>& line : lines) {
            total = fma(load(input + line.source + low + at, span - at), line.weight, total);
          }
          store(rows + k * pitch + at, total);
        }
      }
      InputMatrix<Real>(rows, 1, pitch).read(turned, group, pitch, group);
      for (Index x = left; x < right; ++x) {
        Vec<Real> total = width.copies ? -0.0 : 0.0;
        for (const Tap<Real>& tap : width.of(x)) {
          total = fma(load(turned + (tap.source - low) * group), tap.weight, total);
        }
        store(mixed + (x - left) * group, total);
      }
      OutputMatrix<Real>(output + top * width.outputs + left, 1, width.outputs)
          .write(mixed, group, right - left, count);
    }
  });
}

}  // namespace resample_parts

/// The output must not be empty.
template <class T>
[[gnu::noinline]] void resample(const Resampling<Compute<T>>& resampling, const T* input, T* output) {
  using namespace resample_parts;
  if (resampling.channels != 1) return across_channels(resampling, input, output);
  constexpr Index small_image = 8192;
  if (2 * resampling.images > lanes<T> && resampling.inputs() + resampling.outputs() <= small_image) {
    return across_images(resampling, input, output);
  }
  across_lines(resampling, input, output);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
