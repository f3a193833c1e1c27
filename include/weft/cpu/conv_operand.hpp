#pragma once

#include "weft/core/layout.hpp"
#include "weft/core/shape.hpp"
#include "weft/cpu/conv_geometry.hpp"
#include "weft/cpu/epilogue.hpp"
#include "weft/cpu/lookahead.hpp"
#include "weft/cpu/matrix.hpp"
#include "weft/cpu/pairs.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// A dense tensor as a convolution takes it: `{pointer, layout}`.
template <class Real, bool writable>
struct ConvOperand {
  ConvOperand() = default;
  template <class T>
  ConvOperand(T* data, LayoutKind layout = LayoutKind::contiguous)
      : elements(data, 0, 1), channels_last(layout == LayoutKind::channels_last) {}

  /// The first item of an (items, channels, positions) tensor, as positions by channels.
  MatrixView<Real, writable> item(Index positions, Index channels) const {
    return channels_last || channels == 1 || positions == 1 ? elements.with_strides(channels, 1)
                                                            : elements.with_strides(1, positions);
  }

  ConvOperand rounded(const AutocastKernels* rounding) const requires(!writable) {
    ConvOperand result = *this;
    result.elements = elements.rounded(rounding);
    return result;
  }

  MatrixView<Real, writable> elements;
  bool channels_last = false;
};

template <class Real>
using ConvInput = ConvOperand<Real, false>;
template <class Real>
using ConvOutput = ConvOperand<Real, true>;

/// A batch of images. Tiles work on channels-last Reals, so other forms are staged a box at a time, within the cache.
template <class Real, bool writable>
class ConvImages {
 public:
  using Pointer = decltype(MatrixView<Real, writable>().native());

  /// Some channels of a box of pixels, ready for tiles.
  struct Window {
    Pointer data;
    PixelMap map;
  };

  ConvImages(const ConvOperand<Real, writable>& operand, const PixelBox& whole, Index channels)
      : whole_(whole),
        channels_(channels),
        area_(whole.size[1] * whole.size[2] * whole.size[3]),
        image_(operand.item(area_, channels)) {}

  bool in_place() const { return image_.native() && image_.column_stride == 1; }

  /// With `pad`, the channels can be read in whole vectors.
  [[gnu::noinline]] Window open(const PixelBox& box, Index channel, Index channels, bool pad,
                                LazyScratch<Real>& scratch) const {
    const Index pitch = pad ? round_up(channels, lanes<Real>) : channels;
    if (in_place() && pitch == channels) return {image_.native() + channel, {whole_, channels_}};
    Real* const staged = scratch.reserve(box.pixels() * pitch);
    if constexpr (!writable) {
      for_each_run(box, [&](const auto& run, Index at, Index pixels) {
        run.from(0, channel).read(staged + at * pitch, pitch, pixels, channels, pitch != channels);
      });
    }
    return {staged, {box, pitch}};
  }

  /// A window whose Reals are pairs of neighbouring channels.
  Window open_channel_pairs(const PairKernels<Real>& pairs, const PixelBox& box, Index channel, Index channels,
                            LazyScratch<Real>& scratch) const {
    const Index pitch = ceil_div(channels, 2);
    Real* const staged = scratch.reserve(box.pixels() * pitch);
    for_each_run(box, [&](const auto& run, Index at, Index pixels) {
      pairs.pair_columns(run.from(0, channel), staged + at * pitch, pitch, pixels, channels);
    });
    return {staged, {box, pitch}};
  }

  /// A padded window whose Reals pair image n with image n + `half`, or with zeros if there is none.
  Window open_image_pairs(const PairKernels<Real>& pairs, Index half, const PixelBox& box, Index channel,
                          Index channels, LazyScratch<Real>& scratch) const {
    const Index pitch = round_up(channels, lanes<Real>);
    const Index partnered = (whole_.size[0] - half - box.first[0]) * (box.pixels() / box.size[0]);
    Real* const staged = scratch.reserve(box.pixels() * pitch);
    for_each_run(box, [&](const auto& run, Index at, Index pixels) {
      const InputMatrix<Real> first = run.from(0, channel);
      const InputMatrix<Real> second = at < partnered ? first.shifted(half * area_ * channels_) : InputMatrix<Real>();
      pairs.pair_matrices(first, second, staged + at * pitch, pitch, pixels, channels);
    });
    return {staged, {box, pitch}};
  }

  /// Stores a window that was opened without padding.
  void close(const Window& window, const PixelBox& box, Index channel, Index channels) const requires writable {
    if (in_place()) return;
    for_each_run(box, [&](const auto& run, Index at, Index pixels) {
      run.from(0, channel).write(window.data + at * channels, channels, pixels, channels);
    });
  }

  /// Hands some channels of a box, which have their final values, to `epilogue`.
  void finish(const Epilogue& epilogue, const PixelBox& box, Index channel, Index channels) const requires writable {
    for_each_run(box, [&](const auto& run, Index /*at*/, Index pixels) {
      epilogue.finish_corner(run.from(0, channel), pixels, channels);
    });
  }

  /// Where some channels of a box lie in the tensor, or nothing if they are too scattered to be worth fetching.
  /// Unless `half` is 0, it takes in the images that open_image_pairs would pair with them.
  [[gnu::noinline]] Lookahead::Range memory(const PixelBox& box, Index channel, Index channels, Index half = 0) const {
    const PixelMap map(whole_, 1);
    Index first = 0, span = 1;
    for (int axis = 0; axis < 4; ++axis) {
      first += box.first[axis] * map.strides[axis];
      span += (box.size[axis] - 1) * map.strides[axis];
    }
    if (box.pixels() == 0 || span > 2 * box.pixels()) return {};
    const auto start = image_.shifted(box.first[0] * area_ * channels_).from(first % area_, channel);
    const Index twin = box.first[0] + box.size[0] + half <= whole_.size[0] ? half * area_ * channels_ : 0;
    if (image_.column_stride == 1) {
      return channels == channels_ ? start.memory(1, span * channels, 0, twin)
                                   : start.memory(span, channels, channels_, twin);
    }
    return span < area_ ? start.memory(channels, span, area_, twin)
                        : start.memory(box.size[0], channels * area_, channels_ * area_, twin);
  }

 private:
  /// Calls `f(matrix, index within the box, count)` for each run of consecutive pixels.
  template <class F>
  void for_each_run(const PixelBox& box, const F& f) const {
    const Index height = whole_.size[2], width = whole_.size[3];
    const Index lines = box.size[3] == width ? box.size[2] : 1;
    const Index planes = lines == height && box.size[3] == width ? box.size[1] : 1;
    const Index pixels = planes * lines * box.size[3];
    for (Index at = 0; at < box.pixels(); at += pixels) {
      const Index line = at / box.size[3], plane = line / box.size[2], image = box.first[0] + plane / box.size[1];
      const Index d = box.first[1] + plane % box.size[1], h = box.first[2] + line % box.size[2];
      f(image_.shifted(image * area_ * channels_).from((d * height + h) * width + box.first[3], 0), at, pixels);
    }
  }

  PixelBox whole_;
  Index channels_, area_;
  MatrixView<Real, writable> image_;
};

/// How many Reals of a box's sources and targets to keep in L2, beside the weights.
template <class Real>
inline constexpr Index box_capacity = (Index{256} << 10) / Index{sizeof(Real)};

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
