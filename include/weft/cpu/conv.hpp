#pragma once

#include <vector>

#include "weft/core/allocator.hpp"
#include "weft/core/shape.hpp"
#include "weft/cpu/conv_geometry.hpp"
#include "weft/cpu/conv_operand.hpp"
#include "weft/cpu/lookahead.hpp"
#include "weft/cpu/matrix.hpp"
#include "weft/cpu/pairs.hpp"
#include "weft/cpu/register_tile.hpp"
#include "weft/cpu/thread_pool.hpp"
#include "weft/cpu/winograd/correlation.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// Convolution and its input gradient. A tile's rows are target pixels and its columns target channels; its sum runs
/// over taps and source channels, which are its depth. At bf16 precision it takes the channels in pairs.
template <class Real>
class Correlation {
 public:
  Correlation(const ConvShape& shape, bool backward, const ConvInput<Real>& source, const ConvOutput<Real>& target)
      : stencil_(shape, backward ? Stencil::Kind::backward : Stencil::Kind::forward),
        backward_(backward),
        depthwise_(shape.depthwise()),
        source_channels_(backward ? shape.out_channels : shape.in_channels),
        target_channels_(backward ? shape.in_channels : shape.out_channels),
        groups_(depthwise_ ? 1 : shape.groups),
        taps_(shape.taps()),
        depth_(source_channels_ / shape.groups),
        columns_(target_channels_ / groups_),
        dots_(!depthwise_ && suits_dot_tile<Real>(columns_, depth_)),
        // A pair must not span two groups.
        pairs_(!dots_ && depth_ > 1 && (groups_ == 1 || depth_ % 2 == 0) ? pairs_for(source.elements, source.elements)
                                                                         : nullptr),
        steps_(pairs_ ? ceil_div(depth_, 2) : depth_),
        width_(dots_ ? columns_ : panel_width<Real>(columns_)),
        panels_(ceil_div(columns_, width_)),
        sources_(source, stencil_.sources(), source_channels_),
        targets_(target, stencil_.targets(), target_channels_),
        packed_(groups_ * panels_ * panel_size()) {}

  [[gnu::noinline]] void run(const ConvInput<Real>& weight, const ConvInput<Real>& bias, const Epilogue* epilogue) {
    epilogue_ = epilogue;
    pack(weight, bias);
    const Index pixels = stencil_.targets().pixels(), panels = groups_ * panels_;
    const Index work = pixels * panels * round_up(width_, lanes<Real>) * (taps_ * steps_ + lanes<Real>);
    const Index wanted = larger(1, smaller(Index{8} * get_num_threads(), work / multiply_grain));
    // Each box reads all of its panels, so rather than make boxes small, tasks share out the panels.
    const Index shared = larger(pixels / wanted, smaller(ample_pixels, pixels * panels / wanted));
    const Index footprint = target_channels_ + source_channels_ * stencil_.sources().pixels() / pixels;
    const Index cached = larger(box_capacity<Real> / footprint, ample_pixels);
    const BoxGrid boxes(stencil_.targets(), larger(smaller(shared, cached), max_tile_rows));
    const Index parts = smaller(panels, ceil_div(wanted, boxes.count())), tasks = boxes.count() * parts;
    const auto part_of = [&](Index task) {
      return part(boxes[task / parts], panels * (task % parts) / parts, panels * (task % parts + 1) / parts);
    };
    parallel_for(tasks, tasks / wanted, [&](Index begin, Index end) {
      Workspace workspace;
      for (Index task = begin; task < end; ++task) run_part(part_of(task), part_of((task + 1) % tasks), workspace);
    });
  }

 private:
  static constexpr Index ample_pixels = 200;
  /// The most lines of a panel that are used at once, so that they stay in L2.
  static constexpr Index block_lines = 1280;

  struct Workspace {
    LazyScratch<Real> sources, targets;
    LazyScratch<TileSegment> segments;
    std::vector<TapRegion> regions;
  };

  /// One task: some panels of a box. They write `columns` target channels and read `channels` source channels.
  struct Part {
    PixelBox box, source_box;
    Index first_panel, last_panel, column, columns, channel, channels;
  };

  /// A panel holds a line of biases, then the weights as (taps, steps, width), or (width, taps, depth) for dot_tile.
  Index bias_size() const { return round_up(width_, lanes<Real>); }
  Index panel_size() const { return bias_size() + taps_ * steps_ * width_; }
  Index first_column(Index panel) const { return panel / panels_ * columns_ + panel % panels_ * width_; }
  Index first_source(Index panel) const { return depthwise_ ? first_column(panel) : panel / panels_ * depth_; }
  Index columns_of(Index panel) const { return smaller(width_, columns_ - panel % panels_ * width_); }

  void pack(const ConvInput<Real>& weight, const ConvInput<Real>& bias) {
    const bool swapped = backward_ && !depthwise_;
    const Index inputs = swapped ? columns_ : depth_;
    const InputMatrix<Real> filter = weight.item(taps_, inputs);
    const Index depth_stride = swapped ? inputs * taps_ : filter.column_stride;
    const Index column_stride = swapped ? filter.column_stride : inputs * taps_;
    const Index blocks = larger(ceil_div(depth_, lanes<Real>), 1);
    has_bias_ = static_cast<bool>(bias.elements);

    parallel_for(groups_ * panels_ * blocks, grain_for(taps_ * lanes<Real> * width_), [&](Index begin, Index end) {
      LazyScratch<Real> scratch;
      for (Index task = begin; task < end; ++task) {
        const Index panel = task / blocks, first = task % blocks * lanes<Real>;
        const Index columns = columns_of(panel), depth = smaller(lanes<Real>, depth_ - first);
        Real* to = packed_.data() + panel * panel_size();
        if (first == 0 && has_bias_) bias.elements.from(0, first_column(panel)).read(to, 0, 1, columns, true);
        if (depth == 0) continue;
        const auto from = filter.shifted(panel / panels_ * columns_ * depth_ * taps_ +
                                         panel % panels_ * width_ * column_stride + first * depth_stride);
        const Index line = dots_ ? 1 : width_, tap_pitch = (backward_ ? -steps_ : steps_) * line;
        to += bias_size() + ((backward_ ? taps_ - 1 : 0) * steps_ + (pairs_ ? first / 2 : first)) * line;
        if (dots_) {
          for (Index column = 0; column < columns; ++column) {
            const auto slice = from.shifted(column * column_stride).with_strides(filter.row_stride, depth_stride);
            slice.read(to + column * taps_ * depth_, tap_pitch, taps_, depth);
          }
        } else if (filter.row_stride == 1 && taps_ > 1) {
          pack_by_step(from.with_strides(1, column_stride), depth_stride, depth, columns, to, tap_pitch, scratch);
        } else {
          pack_by_tap(from.with_strides(depth_stride, column_stride), filter.row_stride, depth, columns, to, tap_pitch);
        }
      }
    });
  }

  /// For weights whose taps are consecutive. `first` is the taps by columns of the first source channel.
  void pack_by_step(const InputMatrix<Real>& first, Index depth_stride, Index depth, Index columns, Real* to,
                    Index tap_pitch, LazyScratch<Real>& scratch) const {
    for (Index k = 0; k < depth; k += pairs_ ? 2 : 1, to += width_) {
      InputMatrix<Real> slice = first.shifted(k * depth_stride);
      if (pairs_) {  // pairing first halves the transposing
        const Index pitch = round_up(taps_, lanes<Real>);
        Real* const paired = scratch.reserve(columns * pitch);
        const InputMatrix<Real> next = k + 1 < depth ? slice.shifted(depth_stride) : InputMatrix<Real>();
        pairs_->pair_matrices(slice.transposed(), next.transposed(), paired, pitch, columns, taps_);
        slice = {paired, 1, pitch};
      }
      slice.read(to, tap_pitch, taps_, columns, true);
    }
  }

  /// `first` is the source channels by columns of the first tap.
  void pack_by_tap(const InputMatrix<Real>& first, Index tap_stride, Index depth, Index columns, Real* to,
                   Index tap_pitch) const {
    for (Index tap = 0; tap < taps_; ++tap) {
      if (pairs_) {
        pairs_->pair_rows(first.shifted(tap * tap_stride), to + tap * tap_pitch, width_, depth, columns);
      } else {
        first.shifted(tap * tap_stride).read(to + tap * tap_pitch, width_, depth, columns, true);
      }
    }
  }

  [[gnu::noinline]] Part part(const PixelBox& box, Index first_panel, Index last_panel) const {
    const Index column = first_column(first_panel), columns = first_column(last_panel) - column;
    const Index channel = first_source(first_panel);
    const Index channels = depthwise_ ? columns : first_source(last_panel - 1) + depth_ - channel;
    return {box, stencil_.sources_of(box), first_panel, last_panel, column, columns, channel, channels};
  }

  /// The same thread will most likely run `next` after `part`.
  void run_part(const Part& part, const Part& next, Workspace& workspace) const {
    const auto& [box, source_box, first_panel, last_panel, column, columns, channel, channels] = part;
    const auto sources = pairs_ ? sources_.open_channel_pairs(*pairs_, source_box, channel, channels, workspace.sources)
                                : sources_.open(source_box, channel, channels, depthwise_, workspace.sources);
    const auto targets = targets_.open(box, column, columns, false, workspace.targets);
    Lookahead lookahead(sources_.memory(next.source_box, next.channel, next.channels),
                        targets_.in_place() ? Lookahead::Range{} : targets_.memory(box, column, columns),
                        box.pixels() * (last_panel - first_panel) / max_tile_rows);
    stencil_.find_regions(box, workspace.regions);
    TileSegment* const segments = workspace.segments.reserve(taps_);
    const Index block = even_part(steps_, larger(block_lines / taps_, 4 * lanes<Real>));

    RegisterTile<Real> tile;
    tile.segments = segments;
    tile.a_step = 1;
    tile.b_step = dots_ ? taps_ * depth_ : width_;
    for (Index panel = first_panel; panel < last_panel; ++panel) {
      const Real* const packed = packed_.data() + panel * panel_size();
      tile.b = packed + bias_size();
      tile.columns = columns_of(panel);
      const TileFamily<Real>& family = depthwise_ ? uniform_tiles<Real, depthwise_tile<Real>>
                                       : dots_    ? uniform_tiles<Real, dot_tile<Real>>
                                                  : product_tiles(pairs_, tile.columns);
      for (Index k = 0; k == 0 || k < steps_; k += block) {
        tile.start = has_bias_ && k == 0 ? packed : nullptr;
        tile.accumulate = k > 0;
        for (const TapRegion& region : workspace.regions) {
          tile.segment_count = list_segments(region, sources.map, k, smaller(block, steps_ - k), segments);
          PixelWalk walk(stencil_, region, box, sources.map, targets.map);
          run_tiles(family, tile, walk, lookahead, sources.data + (first_source(panel) - channel) / (pairs_ ? 2 : 1),
                    targets.data + (first_column(panel) - column));
        }
      }
    }
    targets_.close(targets, box, column, columns);
    if (epilogue_) targets_.finish(*epilogue_, box, column, columns);
  }

  /// Steps [k, k + depth) of each tap. Taps that are neighbours in memory make one segment.
  Index list_segments(const TapRegion& region, const PixelMap& sources, Index k, Index depth,
                      TileSegment* segments) const {
    const Index line = dots_ ? 1 : width_;
    // A dot tile's sums depend on where segments end, and whether taps are neighbours depends on the box.
    const bool may_merge = !dots_ && !depthwise_;
    Index count = 0;
    if (depth == 0) return count;
    stencil_.for_each_tap(region, sources.strides, [&](Index tap, Index offset) {
      const TileSegment next{offset + k, (tap * steps_ + k) * line, depth};
      TileSegment* const last = count > 0 && may_merge ? &segments[count - 1] : nullptr;
      if (last && last->a + last->depth == next.a && last->b + last->depth * line == next.b) {
        last->depth += depth;
      } else {
        segments[count++] = next;
      }
    });
    return count;
  }

  static void run_tiles(const TileFamily<Real>& family, RegisterTile<Real>& tile, PixelWalk& walk, Lookahead& lookahead,
                        const Real* sources, Real* targets) {
    const PixelWalk::Axis line = walk.line;
    Index along = 0;
    for (Index left = walk.lines() * line.count; left > 0; left -= tile.rows) {
      tile.rows = family.next_rows(left);
      for (Index row = 0; row < tile.rows; ++row) {
        tile.a[row] = sources + (walk.source + along * line.source_step);
        tile.c[row] = targets + (walk.target + along * line.target_step);
        if (++along < line.count) continue;
        along = 0;
        walk.next_line();
      }
      lookahead.step();
      family(tile);
    }
  }

  Stencil stencil_;
  bool backward_, depthwise_, has_bias_ = false;
  Index source_channels_, target_channels_, groups_, taps_, depth_, columns_;
  bool dots_;
  const PairKernels<Real>* pairs_;
  /// A tile takes `steps_` over the depth of one tap.
  Index steps_, width_, panels_;
  ConvImages<Real, false> sources_;
  ConvImages<Real, true> targets_;
  Scratch<Real> packed_;
  const Epilogue* epilogue_ = nullptr;
};

template <class Real>
void correlate(const ConvShape& shape, bool backward, const ConvInput<Real>& source, const ConvInput<Real>& weight,
               const ConvInput<Real>& bias, const ConvOutput<Real>& target, const Epilogue* epilogue) {
  if constexpr (std::same_as<Real, float>) {
    if (winograd::suits<Real>(shape, backward, pairs_for(source.elements, weight.elements) != nullptr)) {
      return winograd::Correlation<Real>(shape, backward, source, weight, target).run(bias, epilogue);
    }
  }
  Correlation<Real>(shape, backward, source, target).run(weight, bias, epilogue);
}

/// output (batch, out_channels, ...) from input (batch, in_channels, ...), weight (out_channels, in_channels / groups,
/// kernel...) and bias (out_channels), which may be `{}`.
template <class Real>
void conv_forward(const ConvShape& shape, const ConvInput<Real>& input, const ConvInput<Real>& weight,
                  const ConvInput<Real>& bias, const ConvOutput<Real>& output, const Epilogue* epilogue = nullptr) {
  if (shape.batch * shape.out_channels * shape.output_pixels() == 0) return;
  correlate(shape, false, input, weight, bias, output, epilogue);
}

/// With a bias (in_channels), this is a transposed convolution.
template <class Real>
void conv_input_gradient(const ConvShape& shape, const ConvInput<Real>& grad_output, const ConvInput<Real>& weight,
                         const ConvInput<Real>& bias, const ConvOutput<Real>& grad_input,
                         const Epilogue* epilogue = nullptr) {
  if (shape.batch * shape.in_channels * shape.input_pixels() == 0) return;
  correlate(shape, true, grad_output, weight, bias, grad_input, epilogue);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
