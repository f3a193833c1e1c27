#pragma once

#include "weft/cpu/conv_operand.hpp"
#include "weft/cpu/register_tile.hpp"
#include "weft/cpu/thread_pool.hpp"
#include "weft/cpu/winograd/phased_filter.hpp"
#include "weft/cpu/winograd/scheme.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace winograd {

/// At each point, a tile's rows are input channels, its columns output channels and its depth patches. The patches are
/// cut into chunks by the shapes alone. A task sums a block of the channels over one chunk and carries that back from
/// the points. The chunks are then added in order.
template <class Real>
class WeightGradient {
 public:
  WeightGradient(const ConvShape& shape, const ConvInput<Real>& input, const ConvInput<Real>& grad_output,
                 const ConvOutput<Real>& grad_weight)
      : scheme_(shape, false),
        rules_(scheme_.filter_side == 3 ? rules<3> : rules<2>),
        channels_(shape.in_channels),
        rows_(scheme_.inputs),
        columns_(shape.out_channels),
        pitch_(round_up(columns_, lanes<Real>)),
        input_(input, scheme_.sources.whole, channels_),
        grad_output_(grad_output, scheme_.targets.whole, columns_),
        grad_weight_(grad_weight),
        phased_(shape),
        filter_(
            (scheme_.filter_side == 3 ? grad_weight : ConvOutput<Real>(phased_.reserve(), LayoutKind::channels_last))
                .item(scheme_.taps, rows_)) {}

  [[gnu::noinline]] void run(const ConvOutput<Real>& grad_bias) {
    const PixelBox patches = scheme_.targets.patches();
    const Index count = patches.pixels(), points = scheme_.points, row_step = scheme_.sources.phases() * lanes<Real>;
    const Index footprint = points * (smaller(rows_, block_side) + smaller(columns_, block_side));
    const BoxGrid boxes(patches, larger(box_capacity<Real> / footprint, least_patches));
    const Index blocks = ceil_div(rows_, block_side) * ceil_div(columns_, block_side);
    const Index chunks =
        larger(1, smaller(smaller(count / least_chunk_patches, boxes.count()), ceil_div(ample_tasks, blocks)));

    // Each block transforms its own channels, so blocks are made smaller only to give every thread one.
    const Index work = count * points * rows_ * columns_,
                wanted = larger(1, smaller(get_num_threads(), work / multiply_grain));
    constexpr Index widest = max_tile_vectors * lanes<Real>;
    Index rows = round_up(even_part(rows_, block_side), row_step),
          columns = round_up(even_part(columns_, block_side), widest);
    while (chunks * ceil_div(rows_, rows) * ceil_div(columns_, columns) < wanted) {
      if (columns > widest && columns >= rows) {
        columns = round_up(columns / 2, widest);
      } else if (rows > row_step) {
        rows = round_up(rows / 2, row_step);
      } else if (columns > lanes<Real>) {
        columns = round_up(columns / 2, lanes<Real>);
      } else {
        break;
      }
    }
    const Index down = ceil_div(rows_, rows), across = ceil_div(columns_, columns), tasks = chunks * down * across;

    LazyScratch<Real> partial;
    Real* const sums = chunks > 1 ? partial.reserve(chunks * chunk_size()) : nullptr;
    Real* const biases = grad_bias.elements ? zeros(chunks * pitch_, biases_) : nullptr;
    parallel_for(tasks, multiply_grain * tasks / work, [&](Index begin, Index end) {
      Workspace workspace;
      for (Index task = begin; task < end; ++task) {
        const Index chunk = task / (down * across), row = task / across % down * rows, column = task % across * columns;
        const Block block{row, smaller(rows, rows_ - row), column, smaller(columns, columns_ - column),
                          biases && row == 0 ? biases + chunk * pitch_ + column : nullptr};
        const Planes<Real> totals(points, block.rows, block.columns, workspace.totals);
        const Index first = boxes.count() * chunk / chunks, last = boxes.count() * (chunk + 1) / chunks;
        for (Index box = first; box < last; ++box) {
          add_box(block, boxes[box], boxes[(box + 1) % boxes.count()], totals, box > first, workspace);
        }
        finish(block, totals, sums ? sums + chunk * chunk_size() : nullptr, workspace.input);
      }
    });
    if (sums) store_chunks(sums, chunks);
    if (scheme_.filter_side == 2) phased_.write(grad_weight_);
    if (!biases) return;
    add_partial_sums(biases, columns_, chunks, pitch_);
    grad_bias.elements.write(biases, 0, 1, columns_);
  }

 private:
  static constexpr Index block_side = 128, least_patches = 32, least_chunk_patches = 192, ample_tasks = 32;

  struct Rules {
    void (*inputs_to_points)(const Squares<const Real*>&, const Planes<Real>&);
    void (*gradients_to_points)(const Squares<const Real*>&, const Planes<Real>&);
    void (*filter_from_points)(Spaced<const Real*>, Spaced<Real*>, Index);
  };
  template <int taps, int points = patch_side + taps - 1>
  static constexpr Rules rules = {to_points<Spread<points>, Real>, to_points<Evaluate<patch_side, points>, Real>,
                                  on_each_square<Moments<taps, points>, Real>};

  struct Workspace {
    LazyScratch<Real> input, grad_output, inputs, gradients, totals, zeros;
  };

  struct Block {
    Index row, rows, column, columns;
    /// Null unless it falls to this block to sum its columns' biases.
    Real* biases;
  };

  /// A chunk's sums are (rows, taps, pitch).
  Index chunk_size() const { return rows_ * scheme_.taps * pitch_; }

  void add_box(const Block& block, const PixelBox& patches, const PixelBox& next, const Planes<Real>& totals,
               bool accumulate, Workspace& workspace) const {
    const Index points = scheme_.points, phases = scheme_.sources.phases(), channel = block.row / phases;
    const Index channels = smaller(block.rows / phases, channels_ - channel);
    const PixelBox box = scheme_.targets.under(patches);
    const auto input = input_.open(scheme_.sources.under(patches), channel, channels, true, workspace.input);
    const auto grad = grad_output_.open(box, block.column, block.columns, true, workspace.grad_output);
    const Planes<Real> inputs(points, patches.pixels(), block.rows, workspace.inputs);
    const Planes<Real> gradients(points, patches.pixels(), block.columns, workspace.gradients);
    const Real* const outside = zeros(larger(block.rows, block.columns), workspace.zeros);
    rules_.inputs_to_points({scheme_.sources, patches, input.data, input.map, outside}, inputs);
    rules_.gradients_to_points({scheme_.targets, patches, grad.data, grad.map, outside}, gradients);
    if (block.biases) add_pixels(grad.data, grad.map, box, block.biases, block.columns);

    const Index width = panel_width<Real>(block.columns);
    Lookahead lookahead(input_.memory(scheme_.sources.under(next), channel, channels),
                        grad_output_.memory(scheme_.targets.under(next), block.column, block.columns),
                        points * ceil_div(block.columns, width));
    const TileSegment segment{0, 0, patches.pixels()};
    RegisterTile<Real> tile;
    tile.segments = &segment;
    tile.segment_count = 1;
    tile.a_step = inputs.pitch;
    tile.b_step = gradients.pitch;
    tile.start = nullptr;
    tile.accumulate = accumulate;
    for (Index point = 0; point < points; ++point) {
      for (Index column = 0; column < gradients.columns; column += width) {
        tile.b = gradients.at(point, 0, column);
        tile.columns = smaller(width, gradients.columns - column);
        lookahead.step();
        product_tiles<Real>(tile.columns)
            .run_rows(tile, block.rows, inputs.at(point), 1, totals.at(point, 0, column), totals.pitch);
      }
    }
  }

  static void add_pixels(const Real* data, const PixelMap& map, const PixelBox& box, Real* sums, Index channels) {
    for (Index line = 0; line < box.size[0] * box.size[2]; ++line) {
      const Index image = box.first[0] + line / box.size[2], y = box.first[2] + line % box.size[2];
      const Real* const first =
          data + (map.origin + image * map.strides[0] + y * map.strides[2] + box.first[3] * map.strides[3]);
      for (Index channel = 0; channel < channels; channel += lanes<Real>) {
        Vec<Real> sum = 0;
        for (Index x = 0; x < box.size[3]; ++x) sum += load(first + x * map.strides[3] + channel);
        store(sums + channel, load(sums + channel) + sum);
      }
    }
  }

  /// Carries a block back from the points, into its place among a chunk's `sums`, or without those into the gradient.
  [[gnu::noinline]] void finish(const Block& block, const Planes<Real>& totals, Real* sums,
                                LazyScratch<Real>& scratch) const {
    const Index taps = scheme_.taps, pitch = sums ? pitch_ : totals.pitch;
    for (Index first = 0; first < block.rows; first += lanes<Real>) {
      const Index rows = smaller(lanes<Real>, block.rows - first);
      Real* const to =
          sums ? sums + (block.row + first) * taps * pitch + block.column : scratch.reserve(rows * taps * pitch);
      for (Index row = 0; row < rows; ++row) {
        rules_.filter_from_points({totals.at(0, first + row), totals.stride}, {to + row * taps * pitch, pitch},
                                  totals.columns);
      }
      if (!sums) write(to, pitch, block.row + first, rows, block.column, block.columns);
    }
  }

  /// From (rows, taps, pitch).
  void write(const Real* from, Index pitch, Index row, Index rows, Index column, Index columns) const {
    const Index taps = scheme_.taps;
    const OutputMatrix<Real> first = filter_.from(0, row).shifted(column * rows_ * taps).with_strides(1, rows_ * taps);
    if (filter_.row_stride == 1) return first.write(from, pitch, rows * taps, columns);
    for (Index tap = 0; tap < taps; ++tap)
      first.shifted(tap * rows_).write(from + tap * pitch, taps * pitch, rows, columns);
  }

  void store_chunks(Real* sums, Index chunks) const {
    constexpr Index step = lanes<Real>;
    const Index taps = scheme_.taps;
    parallel_for(ceil_div(rows_, step), grain_for(chunks * step * taps * pitch_), [&](Index begin, Index end) {
      for (Index row = begin * step; row < end * step; row += step) {
        const Index rows = smaller(step, rows_ - row);
        add_partial_sums(sums + row * taps * pitch_, rows * taps * pitch_, chunks, chunk_size());
        write(sums + row * taps * pitch_, pitch_, row, rows, 0, columns_);
      }
    });
  }

  Scheme<Real> scheme_;
  const Rules& rules_;
  Index channels_, rows_, columns_, pitch_;
  ConvImages<Real, false> input_, grad_output_;
  ConvOutput<Real> grad_weight_;
  PhasedFilter<Real> phased_;
  OutputMatrix<Real> filter_;
  LazyScratch<Real> biases_;
};

}  // namespace winograd
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
