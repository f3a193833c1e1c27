#pragma once

#include <vector>

#include "weft/core/conv_shape.hpp"
#include "weft/cpu/isa.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// Pixels [first, first + size) along batch, depth, height and width.
struct PixelBox {
  Index first[4], size[4];

  Index pixels() const { return size[0] * size[1] * size[2] * size[3]; }
  PixelBox with_batch(Index images) const {
    PixelBox box = *this;
    box.size[0] = images;
    return box;
  }
};

/// Cuts a box into boxes of at most `pixels` pixels, keeping the inner axes whole.
class BoxGrid {
 public:
  [[gnu::noinline]] BoxGrid(const PixelBox& whole, Index pixels) : whole_(whole) {
    for (int axis = 3; axis >= 0; --axis) {
      step_[axis] = ceil_div(whole.size[axis], ceil_div(whole.size[axis], larger(pixels, 1)));
      pixels /= whole.size[axis];
      count_ *= ceil_div(whole.size[axis], step_[axis]);
    }
  }

  Index count() const { return count_; }

  [[gnu::noinline]] PixelBox operator[](Index index) const {
    PixelBox box;
    for (int axis = 3; axis >= 0; --axis) {
      const Index parts = ceil_div(whole_.size[axis], step_[axis]);
      box.first[axis] = index % parts * step_[axis];
      box.size[axis] = smaller(step_[axis], whole_.size[axis] - box.first[axis]);
      index /= parts;
    }
    return box;
  }

 private:
  PixelBox whole_;
  Index step_[4] = {}, count_ = 1;
};

/// `count` targets along one axis, which all use the same `taps` taps. The first reads `source` with the tap `tap`.
struct TapSpan {
  Index target, count, source, tap, taps;
};

/// One axis of a correlation: tap k of target i reads source (i * stride - padding + k * dilation) / spread, if that is
/// a whole number within the sources. The input gradient is one too, with its taps reversed and the stride as spread.
struct Sweep {
  Index targets, sources, kernel, stride, padding, dilation, spread;
  /// From one tap of a span to the next, in taps and in sources.
  Index tap_step = 1, source_step = dilation;

  static Sweep forward(const ConvAxis& a) { return {a.output, a.input, a.kernel, a.stride, a.padding, a.dilation, 1}; }
  static Sweep backward(const ConvAxis& a) {
    Sweep sweep{a.input, a.output, a.kernel, 1, a.dilation * (a.kernel - 1) - a.padding, a.dilation, a.stride};
    Index divisor = a.stride;
    for (Index other = a.dilation; other != 0;) {
      const Index remainder = divisor % other;
      divisor = other;
      other = remainder;
    }
    sweep.tap_step = a.stride / divisor;
    sweep.source_step = a.dilation / divisor;
    return sweep;
  }

  /// Every target once. 5 targets with 3 taps and padding 1 give target 0, targets 1 to 3, and target 4.
  [[gnu::noinline]] std::vector<TapSpan> spans_by_target() const {
    std::vector<TapSpan> spans;
    for (Index phase = 0; phase < smaller(spread, targets); ++phase) {
      Index tap = 0;
      while (tap < kernel && (phase * stride - padding + tap * dilation) % spread != 0) ++tap;
      const Index taps = ceil_div(kernel - tap, tap_step);
      for (Index target = phase; target < targets;) {
        const Index source = (target * stride - padding + tap * dilation) / spread;
        const Index first = ceil_div(larger(-source, 0), source_step);
        const Index last = smaller(taps, ceil_div(larger(sources - source, 0), source_step));
        TapSpan span{target, 1, source + first * source_step, tap + first * tap_step, larger(last - first, 0)};
        if (span.taps == taps) {
          const Index room = taps == 0 ? targets : ceil_div(sources - source - (taps - 1) * source_step, stride);
          span.count = smaller(room, ceil_div(targets - target, spread));
        }
        target += span.count * spread;
        if (span.target != phase && spans.back().tap == span.tap && spans.back().taps == span.taps) {
          spans.back().count += span.count;
        } else {
          spans.push_back(span);
        }
      }
    }
    return spans;
  }

  /// Every tap once, with the targets that use it. For a spread of 1.
  [[gnu::noinline]] std::vector<TapSpan> spans_by_tap() const {
    std::vector<TapSpan> spans;
    for (Index tap = 0; tap < kernel; ++tap) {
      const Index source = tap * dilation - padding, first = ceil_div(larger(-source, 0), stride);
      const Index last = smaller(targets, ceil_div(larger(sources - source, 0), stride));
      const TapSpan span{first, last - first, source + first * stride, tap, 1};
      if (span.count > 0) spans.push_back(span);
    }
    return spans;
  }

  /// The part of `span` among targets [first, first + size). Its count may be 0 or less.
  TapSpan clip(TapSpan span, Index first, Index size) const {
    const Index skipped = ceil_div(larger(first - span.target, 0), spread);
    span.count = smaller(span.count, ceil_div(larger(first + size - span.target, 0), spread)) - skipped;
    span.target += skipped * spread;
    span.source += skipped * stride;
    return span;
  }
};

/// A span on each axis: pixels that all use the same taps, so that no tile multiplies padding.
struct TapRegion {
  TapSpan spans[3];

  Index taps() const { return spans[0].taps * spans[1].taps * spans[2].taps; }
};

/// The three axes of a correlation.
class Stencil {
 public:
  enum class Kind : char { forward, backward, forward_by_tap };

  [[gnu::noinline]] Stencil(const ConvShape& shape, Kind kind) : batch_(shape.batch) {
    for (int axis = 0; axis < 3; ++axis) {
      sweeps_[axis] = kind == Kind::backward ? Sweep::backward(shape.axes[axis]) : Sweep::forward(shape.axes[axis]);
      spans_[axis] = kind == Kind::forward_by_tap ? sweeps_[axis].spans_by_tap() : sweeps_[axis].spans_by_target();
    }
  }

  const Sweep& operator[](int axis) const { return sweeps_[axis]; }
  PixelBox targets() const { return {{}, {batch_, sweeps_[0].targets, sweeps_[1].targets, sweeps_[2].targets}}; }
  PixelBox sources() const { return {{}, {batch_, sweeps_[0].sources, sweeps_[1].sources, sweeps_[2].sources}}; }

  /// The sources that the targets in `box` read. An axis that is whole stays whole.
  [[gnu::noinline]] PixelBox sources_of(PixelBox box) const {
    for (int axis = 0; axis < 3; ++axis) {
      const Sweep& sweep = sweeps_[axis];
      Index &first = box.first[axis + 1], &size = box.size[axis + 1];
      const Index low = first * sweep.stride - sweep.padding;
      const Index high = low + (size - 1) * sweep.stride + (sweep.kernel - 1) * sweep.dilation;
      const bool whole = size == sweep.targets;
      first = whole ? 0 : smaller(larger(low, 0) / sweep.spread, sweep.sources);
      size = (whole ? sweep.sources : smaller(larger(high, 0) / sweep.spread + 1, sweep.sources)) - first;
    }
    return box;
  }

  /// Replaces `regions` by those that meet `box`, clipped to it.
  [[gnu::noinline]] void find_regions(const PixelBox& box, std::vector<TapRegion>& regions) const {
    regions.clear();
    TapRegion region;
    const auto meets = [&](int axis, const TapSpan& span) {
      region.spans[axis] = sweeps_[axis].clip(span, box.first[axis + 1], box.size[axis + 1]);
      return region.spans[axis].count > 0;
    };
    for (const TapSpan& depth : spans_[0]) {
      if (!meets(0, depth)) continue;
      for (const TapSpan& height : spans_[1]) {
        if (!meets(1, height)) continue;
        for (const TapSpan& width : spans_[2]) {
          if (meets(2, width)) regions.push_back(region);
        }
      }
    }
  }

  /// Calls `f(tap, offset)` for each of a region's taps, with its offset from the first among sources of `strides`.
  template <class F>
  void for_each_tap(const TapRegion& region, const Index (&strides)[4], const F& f) const {
    const auto tap = [&](int axis, Index step) { return region.spans[axis].tap + step * sweeps_[axis].tap_step; };
    const auto offset = [&](int axis, Index step) { return step * sweeps_[axis].source_step * strides[axis + 1]; };
    for (Index d = 0; d < region.spans[0].taps; ++d) {
      for (Index h = 0; h < region.spans[1].taps; ++h) {
        for (Index w = 0; w < region.spans[2].taps; ++w) {
          f((tap(0, d) * sweeps_[1].kernel + tap(1, h)) * sweeps_[2].kernel + tap(2, w),
            offset(0, d) + offset(1, h) + offset(2, w));
        }
      }
    }
  }

 private:
  Index batch_;
  Sweep sweeps_[3] = {};
  std::vector<TapSpan> spans_[3];
};

/// Where the pixels of a box lie in a channels-last buffer.
struct PixelMap {
  Index origin = 0, strides[4] = {};

  PixelMap() = default;
  PixelMap(const PixelBox& box, Index pitch) {
    for (int axis = 3; axis >= 0; pitch *= box.size[axis--]) {
      strides[axis] = pitch;
      origin -= box.first[axis] * pitch;
    }
  }
};

/// Steps through a region's pixels in the images of a box, giving each one's offset among the sources and the targets.
class PixelWalk {
 public:
  struct Axis {
    Index count, source_step, target_step;
  };

  [[gnu::noinline]] PixelWalk(const Stencil& stencil, const TapRegion& region, const PixelBox& box,
                              const PixelMap& sources, const PixelMap& targets)
      : source(sources.origin + box.first[0] * sources.strides[0]),
        target(targets.origin + box.first[0] * targets.strides[0]) {
    Axis outer{box.size[0], sources.strides[0], targets.strides[0]};
    for (int axis = 0; axis < 3; ++axis) {
      const TapSpan& span = region.spans[axis];
      const Index source_stride = sources.strides[axis + 1], target_stride = targets.strides[axis + 1];
      source += span.source * source_stride;
      target += span.target * target_stride;
      if (span.count == 1) continue;
      Axis inner{span.count, stencil[axis].stride * source_stride, stencil[axis].spread * target_stride};
      if (outer.source_step == inner.count * inner.source_step &&
          outer.target_step == inner.count * inner.target_step) {
        inner.count *= outer.count;
      } else {
        axes_[rank_++] = outer;
      }
      outer = inner;
    }
    line = outer;
  }

  Index lines() const { return axes_[0].count * axes_[1].count * axes_[2].count; }

  /// Moves `source` and `target` to the start of the next line.
  void next_line() {
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      const Index steps = ++position_[axis] < axes_[axis].count ? 1 : 1 - axes_[axis].count;
      source += steps * axes_[axis].source_step;
      target += steps * axes_[axis].target_step;
      if (steps == 1) return;
      position_[axis] = 0;
    }
  }

  Index source, target;
  /// The innermost run of evenly spaced pixels.
  Axis line = {};

 private:
  Axis axes_[3] = {{1, 0, 0}, {1, 0, 0}, {1, 0, 0}};
  Index position_[3] = {};
  int rank_ = 0;
};

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
