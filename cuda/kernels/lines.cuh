#pragma once

#include "combine.cuh"
#include "platform.cuh"

// How threads share out work along one axis of a dense tensor. Reductions, norms and softmax are all written on this.
namespace weft::detail::gpu::linewise {

/// How many loads a thread has in flight, and how many terms it adds in float before double takes over.
inline constexpr int batch_size = 8;
/// Neighbouring threads that should read neighbouring elements.
inline constexpr int coalesced_threads = 32;
/// About what a large GPU holds at once. It is a constant, so that the order of a sum depends on the shape alone.
inline constexpr Index filling_blocks = 1024;

/// Into how many parts to cut each of `blocks` blocks' work, which could be cut into `most`.
constexpr Index parts_to_fill(Index blocks, Index most) {
  return larger(smaller(ceil_div(filling_blocks, larger(blocks, 1)), most), 1);
}

/// A dense (outer, length, inner) array as outer * inner lines along its middle axis. A block is made of teams of
/// `width` by `depth` threads. A team takes `width` adjacent lines, and `depth` steps along them at a time.
struct Lines {
  Index outer, length, inner;
  int width = 1, depth = 1;
  /// Each line is cut into this many parts, which go to different blocks.
  Index parts = 1, part_length;

  /// With 256 threads, (1024, 4096, 1) has a width of 1 and a depth of 256, and (4, 4096, 256) has 32 and 8.
  Lines(Index outer, Index length, Index inner) : outer(outer), length(length), inner(inner), part_length(length) {
    while (width < smaller(inner, coalesced_threads) && 2 * width <= Block::size) width *= 2;
    const auto wants_more = [&] {
      return length > 2 * batch_size * depth || (length > depth && width * depth < coalesced_threads / 4);
    };
    while (2 * width * depth <= Block::size && wants_more()) depth *= 2;
  }

  /// The same lines, cut into parts if they are too few to fill the GPU.
  Lines split() const {
    Lines result = *this;
    const Index wanted = parts_to_fill(blocks(), ceil_div(length, 2 * batch_size * depth));
    if (wanted == 1) return result;
    result.part_length = round_up(ceil_div(length, wanted), batch_size * depth);
    result.parts = ceil_div(length, result.part_length);
    return result;
  }

  constexpr Index count() const { return outer * inner; }
  constexpr int per_block() const { return Block::size / (width * depth) * width; }
  constexpr Index blocks() const { return ceil_div(count(), per_block()) * parts; }
};

/// An element's position along its line, and its offset in the array.
struct Place {
  Index position, offset;
};

/// Up to `batch_size` elements of a line, which one thread takes together.
struct Batch {
  Place first;
  Index stride;
  int step, reach;

  constexpr bool has(int k) const { return k * step < reach; }
  /// Past the end this is the first element again, so that no load has to wait behind a branch.
  constexpr Place operator[](int k) const {
    return has(k) ? Place{first.position + k * step, first.offset + k * stride} : first;
  }
};

/// One thread's share of some Lines. Every thread of the block must make the same calls to `combine` and `fold`.
class Lane {
 public:
  WEFT_DEVICE Lane(const Block& block, Exchange& exchange, const Lines& lines, Index number)
      : block_(block), exchange_(exchange), lines_(lines) {
    const int thread = block.thread(), first_of_team = thread / (lines.width * lines.depth) * lines.width;
    step_ = thread / lines.width % lines.depth;
    part_ = number % lines.parts;
    line_ = number / lines.parts * lines.per_block() + first_of_team + thread % lines.width;
    active_ = first_of_team < lines.per_block() && line_ < lines.count();
    if (!active_) line_ = 0;
    start_ = line_ / lines.inner * lines.length * lines.inner + line_ % lines.inner;
  }

  /// A thread that is left over has line 0, and none of its elements.
  constexpr Index line() const { return line_; }
  constexpr Index length() const { return lines_.length; }
  constexpr Index offset_of(Index position) const { return start_ + position * lines_.inner; }
  /// Where this part's result goes in a (lines, parts) array.
  constexpr Index slot() const { return line_ * lines_.parts + part_; }
  /// True for one thread of each part.
  constexpr bool leads() const { return active_ && step_ == 0; }

  template <class F>
  WEFT_DEVICE void each_batch(const F& f) const {
    const Index begin = part_ * lines_.part_length;
    const Index end = active_ ? smaller(begin + lines_.part_length, lines_.length) : 0;
    const int span = batch_size * lines_.depth;
    for (Index at = begin + step_; at < end; at += span) {
      f(Batch{
          {at, offset_of(at)}, lines_.depth * lines_.inner, lines_.depth, static_cast<int>(smaller(end - at, span))});
    }
  }

  /// Calls `f(position)` on this thread's elements, one at a time.
  template <class F>
  WEFT_DEVICE void each(const F& f) const {
    each_batch([&](const Batch& batch) {
      for (int k = 0; k < batch_size && batch.has(k); ++k) f(batch[k].position);
    });
  }

  /// Gives every thread of the part all their values combined.
  template <class V, class Op>
  WEFT_DEVICE V combine(V value, Op op) const {
    return combine_in_team(block_, exchange_, lines_.width, lines_.depth, value, op);
  }

  /// `term(place)` combined over the part: within a batch in its own type, and from there on as a Total.
  template <class Total, class Op, class Term>
  WEFT_DEVICE Total fold(Op op, const Term& term) const {
    Total total = Op::template identity<Total>();
    each_batch([&](const Batch& batch) {
      auto some = term(batch[0]);
      WEFT_UNROLL
      for (int k = 1; k < batch_size; ++k) {
        const auto more = op(some, term(batch[k]));
        if (batch.has(k)) some = more;
      }
      total = op(total, static_cast<Total>(some));
    });
    return combine(total, op);
  }

  /// Sets each element of the part to `value(place)`.
  template <class T, class Value>
  WEFT_DEVICE void write(T* output, const Value& value) const {
    each_batch([&](const Batch& batch) {
      Compute<T> values[batch_size];
      WEFT_UNROLL
      for (int k = 0; k < batch_size; ++k) values[k] = value(batch[k]);
      WEFT_UNROLL
      for (int k = 0; k < batch_size; ++k) {
        if (batch.has(k)) output[batch[k].offset] = static_cast<T>(values[k]);
      }
    });
  }

 private:
  const Block& block_;
  Exchange& exchange_;
  const Lines& lines_;
  Index line_, part_, start_;
  int step_;
  bool active_;
};

template <class Work>
struct LinesKernel {
  using Shared = Exchange;

  Lines lines;
  Work work;

  WEFT_DEVICE void operator()(const Block& block, Shared& shared) const {
    work(Lane(block, shared, lines, block.index()));
  }
};

/// Calls `work(lane)` on every thread's share.
template <class Work>
void launch_lines(Device device, const Lines& lines, const Work& work) {
  launch(device, lines.blocks(), LinesKernel<Work>{lines, work});
}

}  // namespace weft::detail::gpu::linewise
