#pragma once

#include "weft/cpu/conv_geometry.hpp"
#include "weft/cpu/matrix.hpp"
#include "weft/cpu/register_tile.hpp"
#include "weft/cpu/winograd/transforms.hpp"

// Cuts images into patches of 4 x 4 outputs, and carries a box of patches to the points and back.
//
// A 4 x 4 filter with a stride of 2 is a 2 x 2 filter on four times the channels: the input's four phases, which are
// its even and odd rows and columns. At the points, each vector of channels has its four phases side by side.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace winograd {

/// A matrix for each point.
template <class Real>
struct Planes {
  Planes(Index points, Index rows, Index count)
      : columns(round_up(count, lanes<Real>)),
        pitch(columns > larger(max_tile_vectors * lanes<Real>, 32) ? uncrowded<Real>(columns) : columns),
        stride(uncrowded<Real>(rows * pitch)),
        size(points * stride) {}
  Planes(Index points, Index rows, Index count, LazyScratch<Real>& scratch) : Planes(points, rows, count) {
    data = scratch.reserve(size);
  }

  Real* at(Index point, Index row = 0, Index column = 0) const { return data + point * stride + row * pitch + column; }
  Spaced<Real*> across_points(Index row, Index column) const { return {at(0, row, column), stride}; }

  Real* data = nullptr;
  Index columns, pitch, stride, size;
};

/// Where the patches' squares lie in a batch of images. A square has `side` pixels a side in each phase.
struct Lattice {
  PixelBox whole;
  Index side, stride;
  /// How far above and to the left of the image the first square starts.
  Index top, left;

  Index phases() const { return stride * stride; }
  Index margin(int axis) const { return axis == 2 ? top : left; }

  /// The patches whose squares tile the images, counted like pixels.
  PixelBox patches() const {
    PixelBox all = whole;
    for (const int axis : {2, 3}) all.size[axis] = ceil_div(whole.size[axis] + margin(axis), patch_side * stride);
    return all;
  }

  /// The pixels in the squares of `patches`.
  [[gnu::noinline]] PixelBox under(const PixelBox& patches) const {
    PixelBox box = patches;
    for (const int axis : {2, 3}) {
      const Index start = patches.first[axis] * patch_side * stride - margin(axis);
      const Index end = start + ((patches.size[axis] - 1) * patch_side + side) * stride;
      box.first[axis] = smaller(larger(start, 0), whole.size[axis]);
      box.size[axis] = smaller(end, whole.size[axis]) - box.first[axis];
    }
    return box;
  }

  /// How many pixels of one phase lie within `distance` of one of them.
  Index steps_in(Index distance) const { return stride == 1 ? larger(distance, 0) : larger(distance + 1, 0) / 2; }
};

/// The squares of a box of patches.
template <class Pointer>
struct Squares {
  const Lattice& lattice;
  PixelBox patches;
  /// Where the pixels lie.
  Pointer data;
  PixelMap map;
  /// Stands in for pixels beyond the image.
  Pointer outside;

  /// Calls `f(patch, phase, pixels)` for each square, with the addresses of its pixels, row by row.
  template <int side, class F>
  [[gnu::always_inline]] void for_each(const F& f) const {
    const Index stride = lattice.stride, down = map.strides[2], across = map.strides[3];
    for (Index line = 0; line < patches.size[0] * patches.size[2]; ++line) {
      const Index image = patches.first[0] + line / patches.size[2];
      const Index top = (patches.first[2] + line % patches.size[2]) * patch_side * stride - lattice.top;
      for (Index phase = 0; phase < lattice.phases(); ++phase) {
        const Index y = top + phase / 2, first_row = lattice.steps_in(-y);
        const Index last_row = smaller(lattice.steps_in(lattice.whole.size[2] - y), side);
        for (Index patch = 0; patch < patches.size[3]; ++patch) {
          const Index x = (patches.first[3] + patch) * patch_side * stride - lattice.left + phase % 2;
          const Index first = lattice.steps_in(-x), last = smaller(lattice.steps_in(lattice.whole.size[3] - x), side);
          const Index corner = map.origin + image * map.strides[0] + y * down + x * across;
          Pointer pixels[side * side];
          if (last_row - first_row != side || last - first != side) {
            for (Pointer& pixel : pixels) pixel = outside;
          }
          for (Index row = first_row; row < last_row; ++row) {
            for (Index column = first; column < last; ++column) {
              pixels[row * side + column] = data + (corner + (row * down + column * across) * stride);
            }
          }
          f(line * patches.size[3] + patch, phase, pixels);
        }
      }
    }
  }
};

/// One vector of channels in each pixel of a square.
template <class Real>
struct PixelReader {
  const Real* const* pixels;
  Index channel;

  [[gnu::always_inline]] Vec<Real> get(int pixel) const { return load(pixels[pixel] + channel); }
};

template <class Real>
struct PixelWriter {
  Real* const* pixels;
  Index channel, count;
  Vec<Real> bias;

  [[gnu::always_inline]] void put(int pixel, Vec<Real> value) const {
    store(pixels[pixel] + channel, value + bias, count);
  }
};

/// Fills a row of `to` for each patch. The squares' channels must be readable in whole vectors.
template <class Rule, class Real>
void to_points(const Squares<const Real*>& squares, const Planes<Real>& to) {
  const Index step = squares.lattice.phases() * lanes<Real>;
  squares.template for_each<Rule::from>([&](Index patch, Index phase, const Real* const* pixels) {
    for (Index channel = 0, column = phase * lanes<Real>; column < to.columns; channel += lanes<Real>, column += step) {
      on_both_axes<Rule>(PixelReader<Real>{pixels, channel}, to.across_points(patch, column));
    }
  });
}

/// Writes `channels` channels of the squares, adding `bias`, which is read in whole vectors.
template <class Rule, class Real>
void from_points(const Planes<Real>& from, Index channels, const Real* bias, const Squares<Real*>& squares) {
  const Index phases = squares.lattice.phases();
  squares.template for_each<patch_side>([&](Index patch, Index phase, Real* const* pixels) {
    for (Index channel = 0; channel < channels; channel += lanes<Real>) {
      on_both_axes<Rule>(from.across_points(patch, channel * phases + phase * lanes<Real>),
                         PixelWriter<Real>{pixels, channel, channels - channel, load(bias + channel)});
    }
  });
}

/// `count` zeros, and then as many as make whole vectors.
template <class Real>
Real* zeros(Index count, LazyScratch<Real>& scratch) {
  const Index padded = round_up(count, lanes<Real>);
  return static_cast<Real*>(__builtin_memset(scratch.reserve(padded), 0, padded * sizeof(Real)));
}

}  // namespace winograd
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
