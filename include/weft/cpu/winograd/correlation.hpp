#pragma once

#include "weft/cpu/conv_operand.hpp"
#include "weft/cpu/register_tile.hpp"
#include "weft/cpu/thread_pool.hpp"
#include "weft/cpu/winograd/phased_filter.hpp"
#include "weft/cpu/winograd/scheme.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace winograd {

/// Convolution and its input gradient. At each point, a tile's rows are patches, its columns target channels and its
/// depth source channels. A task carries a box of patches to the points, multiplies and carries it back, all in cache.
/// The filter is carried there once beforehand, unless the patches are so few that one box holds them all: then each
/// task does its own panels as it goes, and the fourfold larger filter never reaches memory.
template <class Real>
class Correlation {
 public:
  Correlation(const ConvShape& shape, bool backward, const ConvInput<Real>& source, const ConvInput<Real>& weight,
              const ConvOutput<Real>& target)
      : scheme_(shape, backward),
        rules_(scheme_.filter_side == 3 ? rules<3> : rules<2>),
        backward_(backward),
        source_channels_(backward ? shape.out_channels : shape.in_channels),
        target_channels_(backward ? shape.in_channels : shape.out_channels),
        depth_(backward ? shape.out_channels : scheme_.inputs),
        columns_(backward ? scheme_.inputs : shape.out_channels),
        width_(panel_width<Real>(columns_)),
        group_(round_up(smaller(columns_, 32), width_)),
        block_(even_part(depth_, block_depth)),
        blocks_(ceil_div(depth_, block_)),
        sources_(source, scheme_.sources.whole, source_channels_),
        targets_(target, scheme_.targets.whole, target_channels_),
        phased_(shape),
        filter_((scheme_.filter_side == 3 ? weight : phased_.read(weight)).item(scheme_.taps, scheme_.inputs)) {}

  [[gnu::noinline]] void run(const ConvInput<Real>& bias, const Epilogue* epilogue) {
    epilogue_ = epilogue;
    Real* const biases = zeros(target_channels_, bias_);
    if (bias.elements) bias.elements.read(biases, 0, 1, target_channels_);
    const PixelBox patches = scheme_.targets.patches();
    const Index count = patches.pixels(), work = count * scheme_.points * depth_ * columns_;
    const Index wanted = larger(1, smaller(get_num_threads(), work / multiply_grain));
    // With many threads and few patches, each task takes as few columns as can be.
    if (ceil_div(count, max_tile_rows) * ceil_div(columns_, group_) < wanted) {
      group_ = scheme_.targets.phases() * lanes<Real>;
      width_ = panel_width<Real>(group_);
    }
    const Index groups = ceil_div(columns_, group_);
    const bool one_box =
        count <= smaller(columns_ / 2, most_in_one_box) && (groups >= wanted || count <= max_tile_rows);
    const Index cached = larger(box_capacity<Real> / (scheme_.points * (depth_ + group_)), least_patches);
    const BoxGrid boxes(patches, one_box ? count : smaller(cached, larger(count / wanted, max_tile_rows)));
    if (!one_box) transform_whole_filter();

    const Index parts = smaller(groups, ceil_div(wanted, boxes.count()));
    const Index tasks = boxes.count() * parts;
    parallel_for(tasks, multiply_grain * tasks / work, [&](Index begin, Index end) {
      Workspace workspace;
      for (Index task = begin; task < end; ++task) {
        const Index first = groups * (task % parts) / parts, last = groups * (task % parts + 1) / parts;
        run_part(boxes[task / parts], first * group_, smaller(last * group_, columns_),
                 boxes[(task + 1) % tasks / parts], workspace);
      }
    });
  }

 private:
  static constexpr Index block_depth = vector_bytes == 64 ? 128 : 256, least_patches = 18, most_in_one_box = 128;
  static constexpr Index staged_depth = 16;

  struct Rules {
    void (*filter_to_points)(Spaced<const Real*>, Spaced<Real*>, Index);
    void (*sources_to_points)(const Squares<const Real*>&, const Planes<Real>&);
    void (*targets_from_points)(const Planes<Real>&, Index, const Real*, const Squares<Real*>&);
  };
  template <int taps, int points = patch_side + taps - 1>
  static constexpr Rules rules = {on_each_square<Evaluate<taps, points>, Real>, to_points<Spread<points>, Real>,
                                  from_points<Moments<patch_side, points>, Real>};

  struct Workspace {
    LazyScratch<Real> sources, targets, inputs, sums, filter, taps, zeros, discarded;
  };

  Index columns_of(Index panel) const { return smaller(width_, columns_ - panel * width_); }
  Index depth_of(Index block) const { return smaller(block_, depth_ - block * block_); }

  Planes<Real> stored_filter(Index panel, Index block) const {
    Planes<Real> planes(scheme_.points, block_, width_);
    planes.data = stored_.data() + (panel * blocks_ + block) * planes.size;
    return planes;
  }

  void transform_whole_filter() {
    const Index count = ceil_div(columns_, width_) * blocks_;
    stored_.reserve(count * Planes<Real>(scheme_.points, block_, width_).size);
    // Tasks take a few lines of a block each, as a small filter has only one block.
    const Index slices = ceil_div(block_, staged_depth);
    parallel_for(count * slices, grain_for(staged_depth * width_ * scheme_.points), [&](Index begin, Index end) {
      LazyScratch<Real> scratch;
      for (Index task = begin; task < end; ++task) {
        const Index panel = task / slices / blocks_, block = task / slices % blocks_;
        transform_filter(panel, block, task % slices * staged_depth, stored_filter(panel, block), scratch);
      }
    });
  }

  /// Up to `staged_depth` lines of one block of a panel, from `first` on.
  [[gnu::noinline]] void transform_filter(Index panel, Index block, Index first, const Planes<Real>& to,
                                          LazyScratch<Real>& scratch) const {
    const Index taps = scheme_.taps, tap_stride = filter_.row_stride, item_stride = taps * scheme_.inputs;
    const Index depth_stride = backward_ ? item_stride : filter_.column_stride;
    const Index column_stride = backward_ ? filter_.column_stride : item_stride;
    const Index width = width_, columns = columns_of(panel), depth = smaller(staged_depth, depth_of(block) - first);
    if (depth <= 0) return;
    Real* const staged = scratch.reserve(staged_depth * taps * width);  // as (depth, taps, width)
    const auto from = filter_.shifted(panel * width * column_stride + (block * block_ + first) * depth_stride);
    const auto by_tap = from.with_strides(tap_stride, column_stride);
    if (depth_stride == taps * tap_stride) {
      by_tap.read(staged, width, depth * taps, columns, true);
    } else if (tap_stride == 1) {
      for (Index k = 0; k < depth; ++k) {
        by_tap.shifted(k * depth_stride).read(staged + k * taps * width, width, taps, columns, true);
      }
    } else {
      for (Index tap = 0; tap < taps; ++tap) {
        const auto by_depth = by_tap.from(tap, 0).with_strides(depth_stride, column_stride);
        by_depth.read(staged + tap * width, taps * width, depth, columns, true);
      }
    }
    for (Index k = 0; k < depth; ++k) {
      const Real* const first_tap = staged + (k * taps + (backward_ ? taps - 1 : 0)) * width;
      rules_.filter_to_points({first_tap, backward_ ? -width : width}, to.across_points(first + k, 0), columns);
    }
  }

  /// Columns [first, last) of `patches`. The same thread will most likely take the patches `next` after these.
  void run_part(const PixelBox& patches, Index first, Index last, const PixelBox& next, Workspace& workspace) const {
    const Index count = patches.pixels(), phases = scheme_.targets.phases();
    const auto sources = sources_.open(scheme_.sources.under(patches), 0, source_channels_, true, workspace.sources);
    const Planes<Real> inputs(scheme_.points, count, depth_, workspace.inputs);
    const Planes<Real> sums(scheme_.points, count, group_, workspace.sums);
    rules_.sources_to_points({scheme_.sources, patches, sources.data, sources.map, zeros(depth_, workspace.zeros)},
                             inputs);

    const PixelBox box = scheme_.targets.under(patches);
    const Index channel = first / phases, channels = smaller(last / phases, target_channels_) - channel;
    const auto targets = targets_.open(box, channel, channels, false, workspace.targets);
    Lookahead lookahead(targets_.memory(box, channel, channels),
                        sources_.memory(scheme_.sources.under(next), 0, source_channels_),
                        ceil_div(last - first, width_) * blocks_ * scheme_.points);
    for (Index group = first; group < last; group += group_) {
      for (Index column = 0; column < smaller(group_, last - group); column += width_) {
        multiply((group + column) / width_, inputs, count, sums, column, lookahead, workspace);
      }
      const Index done = (group - first) / phases;
      rules_.targets_from_points(
          sums, smaller(group_ / phases, channels - done), bias_.data() + channel + done,
          {scheme_.targets, patches, targets.data + done, targets.map, workspace.discarded.reserve(group_)});
    }
    targets_.close(targets, box, channel, channels);
    if (epilogue_) targets_.finish(*epilogue_, box, channel, channels);
  }

  /// Fills one panel of `sums`, from `column` on.
  void multiply(Index panel, const Planes<Real>& inputs, Index count, const Planes<Real>& sums, Index column,
                Lookahead& lookahead, Workspace& workspace) const {
    TileSegment segment{};
    RegisterTile<Real> tile;
    tile.segments = &segment;
    tile.segment_count = tile.a_step = 1;
    tile.b_step = width_;
    tile.columns = round_up(columns_of(panel), lanes<Real>);
    tile.start = nullptr;
    const TileFamily<Real>& family = product_tiles<Real>(tile.columns);
    for (Index block = 0; block < blocks_; ++block) {
      const Planes<Real> filter =
          stored_.data() ? stored_filter(panel, block) : Planes<Real>(scheme_.points, block_, width_, workspace.filter);
      for (Index line = 0; !stored_.data() && line < block_; line += staged_depth) {
        transform_filter(panel, block, line, filter, workspace.taps);
      }
      segment.depth = depth_of(block);
      tile.accumulate = block > 0;
      for (Index point = 0; point < scheme_.points; ++point) {
        tile.b = filter.at(point);
        lookahead.step();
        family.run_rows(tile, count, inputs.at(point, 0, block * block_), inputs.pitch, sums.at(point, 0, column),
                        sums.pitch);
      }
    }
  }

  Scheme<Real> scheme_;
  const Rules& rules_;
  bool backward_;
  /// A `group_` of columns is carried back from the points together. It holds all the phases of its channels.
  Index source_channels_, target_channels_, depth_, columns_, width_, group_, block_, blocks_;
  ConvImages<Real, false> sources_;
  ConvImages<Real, true> targets_;
  PhasedFilter<Real> phased_;
  InputMatrix<Real> filter_;
  /// `stored_` is the whole filter at the points, or empty.
  LazyScratch<Real> bias_, stored_;
  const Epilogue* epilogue_ = nullptr;
};

}  // namespace winograd
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
