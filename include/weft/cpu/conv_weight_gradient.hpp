#pragma once

#include <cstddef>
#include <utility>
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
#include "weft/cpu/winograd/weight_gradient.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

/// A tile's rows are taps of input channels and its columns output channels; its sum runs over pixels. With too few
/// output channels to fill a vector, inputs and outputs swap roles. The pixels are cut into chunks by the shapes alone,
/// and each chunk has sums of its own, which are added in order at the end. At bf16 precision each image is
/// paired with one from the second half of the batch, which leaves the geometry as it is.
template <class Real>
class WeightGradient {
 public:
  WeightGradient(const ConvShape& shape, const ConvInput<Real>& input, const ConvInput<Real>& grad_output,
                 const ConvOutput<Real>& grad_weight)
      : depthwise_(shape.depthwise()),
        groups_(depthwise_ ? 1 : shape.groups),
        taps_(shape.taps()),
        inputs_(shape.in_channels / shape.groups),
        outputs_(shape.out_channels / groups_),
        swapped_(2 * outputs_ <= lanes<Real> && inputs_ >= 2 * outputs_),
        rows_(swapped_ ? outputs_ : inputs_),
        columns_(swapped_ ? inputs_ : outputs_),
        width_(panel_width<Real>(columns_)),
        panels_(ceil_div(columns_, width_)),
        pairs_(depthwise_ || shape.batch == 1 ? nullptr : pairs_for(input.elements, grad_output.elements)),
        half_(pairs_ ? ceil_div(shape.batch, 2) : 0),
        // Too few channels to fill a tile's rows take several taps at once.
        stencil_(shape.with_batch(pairs_ ? half_ : shape.batch),
                 swapped_ || rows_ > max_tile_rows / 2 ? Stencil::Kind::forward_by_tap : Stencil::Kind::forward),
        input_(input, stencil_.sources().with_batch(shape.batch), shape.in_channels),
        grad_output_(grad_output, stencil_.targets().with_batch(shape.batch), shape.out_channels),
        filter_(grad_weight.item(taps_, inputs_)) {}

  [[gnu::noinline]] void run(const ConvOutput<Real>& grad_bias) {
    const Index pixels = stencil_.targets().pixels(), panels = groups_ * panels_;
    const Index finest = panels * larger(ceil_div(rows_, max_tile_rows), 1);
    const Index most_chunks = larger(1, smaller(pixels / least_chunk_pixels, ceil_div(ample_tasks, finest)));
    const Index spread = ceil_div(stencil_.sources().pixels(), pixels);
    const Index footprint = width_ + smaller(depthwise_ ? width_ : inputs_, block_rows) * spread;
    const BoxGrid boxes(stencil_.targets(), smaller(ceil_div(pixels, most_chunks), box_capacity<Real> / footprint));
    const Index chunks = smaller(most_chunks, boxes.count());

    const Index work = pixels * panels * width_ * (rows_ * taps_ + lanes<Real>);
    const Index wanted = larger(1, smaller(Index{2} * get_num_threads(), work / multiply_grain));
    const Index split = round_up(ceil_div(rows_, ceil_div(wanted, chunks * panels)), max_tile_rows);
    const Index block = even_part(rows_, smaller(split, block_rows)), blocks = larger(ceil_div(rows_, block), 1);
    const Scratch<Real> sums(chunks * chunk_size());
    has_bias_ = static_cast<bool>(grad_bias.elements);

    const Index tasks = chunks * panels * blocks;
    const auto part_of = [&](Index task) {
      const Index chunk = task / blocks / panels, panel = task / blocks % panels, row = task % blocks * block;
      const Index column = panel % panels_ * width_;
      return Part{sums.data() + chunk * chunk_size(),
                  boxes.count() * chunk / chunks,
                  boxes.count() * (chunk + 1) / chunks,
                  panel / panels_,
                  row,
                  smaller(block, rows_ - row),
                  column,
                  smaller(width_, columns_ - column)};
    };
    parallel_for(tasks, tasks / wanted, [&](Index begin, Index end) {
      Workspace workspace;
      for (Index task = begin; task < end; ++task) {
        const Part part = part_of(task), next = part_of((task + 1) % tasks);
        clear(part);
        for (Index box = part.first_box; box < part.last_box; ++box) {
          const bool last = box + 1 == part.last_box;
          add_box(part, boxes[box], look_at(last ? next : part, boxes[last ? next.first_box : box + 1]), workspace);
        }
      }
    });
    store_sums(sums.data(), chunks, grad_bias);
  }

 private:
  static constexpr Index least_chunk_pixels = 384, ample_tasks = 64, block_rows = 72;

  struct Workspace {
    LazyScratch<Real> input, grad_output;
    LazyScratch<TileSegment> segments;
    std::vector<TapRegion> regions;
  };

  /// What one task adds to a chunk's sums.
  struct Part {
    Real* sums;
    Index first_box, last_box, group, row, rows, column, columns;
  };

  // A chunk's sums are a line of columns for each group, row and tap, in the weight's order, and then the biases.
  Index pitch() const { return round_up(columns_, lanes<Real>); }
  Index lines() const { return groups_ * rows_ * taps_; }
  Index chunk_size() const { return lines() * pitch() + round_up(groups_ * outputs_, lanes<Real>); }
  Real* line_of(const Part& part, Index row, Index tap) const {
    const Index line = swapped_ || filter_.row_stride == 1 ? row * taps_ + tap : tap * rows_ + row;
    return part.sums + (part.group * rows_ * taps_ + line) * pitch() + part.column;
  }

  bool input_in_vectors() const { return swapped_ || depthwise_; }
  Index first_input(const Part& part) const {
    return part.group * inputs_ + (input_in_vectors() ? part.column : part.row);
  }
  Index inputs_of(const Part& part) const { return input_in_vectors() ? part.columns : part.rows; }
  Index first_output(const Part& part) const { return part.group * outputs_ + (swapped_ ? part.row : part.column); }
  Index outputs_of(const Part& part) const { return swapped_ ? part.rows : part.columns; }
  /// Null unless it falls to this part to sum its outputs' biases.
  Real* biases_of(const Part& part) const {
    const bool first = (swapped_ ? part.column : part.row) == 0;
    return has_bias_ && first ? part.sums + lines() * pitch() + first_output(part) : nullptr;
  }

  void clear(const Part& part) const {
    const auto zero = [](Real* to, Index count) {
      __builtin_memset(to, 0, static_cast<std::size_t>(count) * sizeof(Real));
    };
    for (Index row = part.row; row < part.row + part.rows; ++row) {
      for (Index tap = 0; tap < taps_; ++tap) zero(line_of(part, row, tap), round_up(part.columns, lanes<Real>));
    }
    if (Real* const biases = biases_of(part)) zero(biases, outputs_of(part));
  }

  /// Sets the tile's sum to run over the walk's pixels, with the input as `a` unless `input_is_b`.
  static void sum_over(PixelWalk walk, bool input_is_b, RegisterTile<Real>& tile, LazyScratch<TileSegment>& scratch) {
    TileSegment* const segments = scratch.reserve(walk.lines());
    tile.segments = segments;
    tile.segment_count = walk.lines();
    tile.a_step = input_is_b ? walk.line.target_step : walk.line.source_step;
    tile.b_step = input_is_b ? walk.line.source_step : walk.line.target_step;
    for (Index line = 0; line < tile.segment_count; ++line, walk.next_line()) {
      segments[line] = {walk.source, walk.target, walk.line.count};
      if (input_is_b) std::swap(segments[line].a, segments[line].b);
    }
  }

  Lookahead look_at(const Part& part, const PixelBox& box) const {
    return {input_.memory(stencil_.sources_of(box), first_input(part), inputs_of(part), half_),
            grad_output_.memory(box, first_output(part), outputs_of(part), half_), part.rows * taps_ / max_tile_rows};
  }

  auto open(const ConvImages<Real, false>& images, const PixelBox& box, Index channel, Index channels, bool pad,
            LazyScratch<Real>& scratch) const {
    return pairs_ ? images.open_image_pairs(*pairs_, half_, box, channel, channels, scratch)
                  : images.open(box, channel, channels, pad, scratch);
  }

  void add_box(const Part& part, const PixelBox& box, Lookahead lookahead, Workspace& workspace) const {
    const auto input =
        open(input_, stencil_.sources_of(box), first_input(part), inputs_of(part), input_in_vectors(), workspace.input);
    const auto grad = open(grad_output_, box, first_output(part), outputs_of(part), true, workspace.grad_output);
    if (Real* const biases = biases_of(part)) add_pixels(grad.data, grad.map, box, biases, outputs_of(part));
    const Real* const a = swapped_ ? grad.data : input.data;
    const TileFamily<Real>& family =
        depthwise_ ? uniform_tiles<Real, depthwise_tile<Real>> : product_tiles(pairs_, part.columns);
    RegisterTile<Real> tile;
    tile.b = swapped_ ? input.data : grad.data;
    tile.columns = round_up(part.columns, lanes<Real>);
    tile.start = nullptr;
    tile.accumulate = true;

    stencil_.find_regions(box, workspace.regions);
    for (const TapRegion& region : workspace.regions) {
      sum_over(PixelWalk(stencil_, region, box, input.map, grad.map), swapped_, tile, workspace.segments);
      Index left = region.taps() * part.rows;
      tile.rows = 0;
      stencil_.for_each_tap(region, input.map.strides, [&](Index tap, Index offset) {
        for (Index row = 0; row < part.rows; ++row) {
          tile.a[tile.rows] = a + offset + row;
          tile.c[tile.rows] = line_of(part, part.row + row, tap);
          if (++tile.rows < family.next_rows(left)) continue;
          lookahead.step();
          family(tile);
          left -= std::exchange(tile.rows, 0);
        }
      });
    }
  }

  /// A box's pixels are consecutive, even where they lie in the tensor.
  void add_pixels(const Real* data, const PixelMap& map, const PixelBox& box, Real* sums, Index channels) const {
    Index first = map.origin;
    for (int axis = 0; axis < 4; ++axis) first += box.first[axis] * map.strides[axis];
    const Real one = pairs_ ? pairs_->ones : 1;
    const TileSegment pixels{0, first, box.pixels()};
    product_tiles(pairs_, channels)({{&one}, {sums}, data, 0, map.strides[3], &pixels, 1, 1, channels, nullptr, true});
  }

  void store_sums(Real* sums, Index chunks, const ConvOutput<Real>& grad_bias) const {
    // The gradient is a run of matrices with a row for each line.
    const Index rows = swapped_ ? taps_ : rows_ * taps_, blocks = ceil_div(rows, lanes<Real>);
    const OutputMatrix<Real> first = swapped_ ? filter_ : filter_.with_strides(1, rows);
    const Index matrices = swapped_ ? groups_ * rows_ : groups_;
    parallel_for(matrices * blocks, grain_for(chunks * lanes<Real> * pitch()), [&](Index begin, Index end) {
      for (Index task = begin; task < end; ++task) {
        const Index matrix = task / blocks, row = task % blocks * lanes<Real>, count = smaller(lanes<Real>, rows - row);
        Real* const block = sums + (matrix * rows + row) * pitch();
        add_partial_sums(block, count * pitch(), chunks, chunk_size());
        first.shifted(matrix * rows * columns_).from(row, 0).write(block, pitch(), count, columns_);
      }
    });
    if (!has_bias_) return;
    add_partial_sums(sums + lines() * pitch(), groups_ * outputs_, chunks, chunk_size());
    grad_bias.elements.write(sums + lines() * pitch(), 0, 1, groups_ * outputs_);
  }

  bool depthwise_, has_bias_ = false;
  Index groups_, taps_, inputs_, outputs_;
  bool swapped_;
  Index rows_, columns_, width_, panels_;
  const PairKernels<Real>* pairs_;
  Index half_;
  Stencil stencil_;
  ConvImages<Real, false> input_, grad_output_;
  OutputMatrix<Real> filter_;
};

/// The gradients of the weight and, unless it is `{}`, of the bias, which comes almost free with it.
template <class Real>
void conv_weight_gradient(const ConvShape& shape, const ConvInput<Real>& input, const ConvInput<Real>& grad_output,
                          const ConvOutput<Real>& grad_weight, const ConvOutput<Real>& grad_bias) {
  if (shape.out_channels == 0) return;
  if (shape.batch * shape.output_pixels() != 0) {
    if constexpr (std::same_as<Real, float>) {
      if (winograd::suits<Real>(shape, false, pairs_for(input.elements, grad_output.elements) != nullptr)) {
        return winograd::WeightGradient<Real>(shape, input, grad_output, grad_weight).run(grad_bias);
      }
    }
    return WeightGradient<Real>(shape, input, grad_output, grad_weight).run(grad_bias);
  }
  const Real zero = 0;
  const Index weights = shape.out_channels * (shape.in_channels / shape.groups) * shape.taps();
  grad_weight.elements.transposed().write(&zero, 0, weights, 1);
  if (grad_bias.elements) grad_bias.elements.transposed().write(&zero, 0, shape.out_channels, 1);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
