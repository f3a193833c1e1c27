#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/hints.cuh"
#include "platform.cuh"

// Loops over strided operands. A thread takes a run of neighbours along the axis in which operand 0 is densest, so it
// works out one position for several elements, and moves them as a vector if it can.
namespace weft::detail::gpu::runs {

/// Division by a number that the host knows, as a multiplication (Granlund and Montgomery) where 31 bits suffice.
class Divisor {
 public:
  Divisor() = default;
  Divisor(Index value, Index largest_dividend) : value_(value) {
    if (value > INT32_MAX || largest_dividend > INT32_MAX) return;
    const auto by = static_cast<std::uint64_t>(value);
    shift_ = static_cast<std::uint32_t>(std::bit_width(by - 1));
    multiplier_ = static_cast<std::uint32_t>((((std::uint64_t{1} << shift_) - by) << 32) / by + 1);
  }

  /// Divides `dividend`, and gives the remainder.
  WEFT_HOST_DEVICE Index divide(Index& dividend) const {
    const Index whole = dividend;
    if (multiplier_ == 0) {
      dividend = whole / value_;
      return whole - dividend * value_;
    }
    const auto small = static_cast<std::uint32_t>(whole);
    const std::uint32_t quotient =
        (static_cast<std::uint32_t>(std::uint64_t{small} * multiplier_ >> 32) + small) >> shift_;
    dividend = quotient;
    return small - quotient * static_cast<std::uint32_t>(value_);
  }

 private:
  Index value_ = 1;
  std::uint32_t multiplier_ = 0, shift_ = 0;
};

/// The axes of a loop, fastest in operand 0 first. Two are one where every operand steps through them as one.
template <int operands>
struct Loop {
  struct Axis {
    Index size = 1;
    Index stride[operands] = {};
  };

  /// An operand that is null has strides of 0.
  Loop(const Shape& shape, const View* const (&views)[operands]) {
    int count = 0;
    for (int source = 0; source < shape.rank(); ++source) {
      if (shape[source] == 1) continue;
      Axis axis{shape[source]};
      for (int k = 0; k < operands; ++k) axis.stride[k] = views[k] != nullptr ? views[k]->strides[source] : 0;
      int place = count++;
      for (; place > 0 && axes[place - 1].stride[0] > axis.stride[0]; --place) axes[place] = axes[place - 1];
      axes[place] = axis;
    }
    for (int next = 1; next < count; ++next) {
      Axis& last = axes[rank - 1];
      bool merges = true;
      for (int k = 0; k < operands; ++k) merges = merges && axes[next].stride[k] == last.stride[k] * last.size;
      if (merges) {
        last.size *= axes[next].size;
      } else {
        axes[rank++] = axes[next];
      }
    }
  }

  /// An axis of at least `fewest` along which an operand is dense that is scattered along axis 0. If there is none, 0.
  int crossing_axis(Index fewest) const {
    for (int k = 1; k < operands; ++k) {
      for (int axis = 1; axis < rank && axes[0].stride[k] > 1; ++axis) {
        if (axes[axis].stride[k] == 1 && axes[axis].size >= fewest) return axis;
      }
    }
    return 0;
  }

  Axis axes[max_rank];
  int rank = 1;
};

/// Where a run begins in each operand, and how many elements it has.
template <int operands>
struct Run {
  Index offset[operands];
  int count;
};

/// Cuts a loop that is not empty into runs of at most `length`.
template <int operands, int length>
class Runs {
 public:
  explicit Runs(Loop<operands> loop) : rank_(loop.rank), extent_(loop.axes[0].size) {
    auto& along = loop.axes[0];
    const int crossing = loop.crossing_axis(8);
    along.size = blocks_for(extent_, length);
    for (int k = 0; k < operands; ++k) {
      step_[k] = along.stride[k];
      along.stride[k] *= length;
    }
    // Neighbouring threads then read neighbours in the transposed operand, and each has whole sectors of the others.
    std::rotate(loop.axes, loop.axes + crossing, loop.axes + crossing + 1);
    run_axis_ = crossing == 0 ? 0 : 1;
    for (int axis = 0; axis < rank_; ++axis) count_ *= loop.axes[axis].size;
    for (int axis = 0; axis < rank_; ++axis) {
      axes_[axis].size = Divisor(loop.axes[axis].size, count_);
      std::copy_n(loop.axes[axis].stride, operands, axes_[axis].stride);
    }
  }

  WEFT_HOST_DEVICE Index count() const { return count_; }
  /// How far apart the elements of a run are.
  WEFT_HOST_DEVICE Index step(int operand) const { return step_[operand]; }

  WEFT_HOST_DEVICE Run<operands> operator[](Index index) const {
    Run<operands> run{};
    Index left = extent_;
    WEFT_NO_UNROLL
    for (int axis = 0; axis < rank_; ++axis) {
      const Index position = axis + 1 < rank_ ? axes_[axis].size.divide(index) : index;
      WEFT_UNROLL
      for (int k = 0; k < operands; ++k) run.offset[k] += position * axes_[axis].stride[k];
      if (axis == run_axis_) left -= position * length;
    }
    run.count = left < length ? static_cast<int>(left) : length;
    return run;
  }

 private:
  struct Axis {
    Divisor size;
    Index stride[operands] = {};
  };

  Axis axes_[max_rank];
  Index step_[operands] = {};
  int rank_, run_axis_ = 0;
  Index extent_, count_ = 1;
};

/// Aligned so that it moves in as few instructions as can be.
template <class Item, int length>
struct alignas(sizeof(Item) * length < 16 ? sizeof(Item) * length : 16) Items {
  Item at[length];
};

/// Whether a run can move as one Items.
template <int length, class Item>
WEFT_HOST_DEVICE bool is_vector(const Item* first, Index step, int count) {
  return step == 1 && count == length && reinterpret_cast<std::uintptr_t>(first) % alignof(Items<Item, length>) == 0;
}

/// Past `count`, the first element repeats.
template <int length, class Item>
WEFT_HOST_DEVICE Items<Item, length> load_one_by_one(const Item* first, Index step, int count) {
  Items<Item, length> items;
  const int distinct = step == 0 ? 1 : count;
  items.at[0] = *first;
  WEFT_UNROLL
  for (int k = 1; k < length; ++k) items.at[k] = k < distinct ? first[k * step] : items.at[0];
  return items;
}

template <int length, class Item>
WEFT_HOST_DEVICE Items<Item, length> load(const Item* first, Index step, int count) {
  if (is_vector<length>(first, step, count)) return *reinterpret_cast<const Items<Item, length>*>(first);
  return load_one_by_one<length>(first, step, count);
}

template <int length, class Item>
WEFT_HOST_DEVICE void store(Item* first, Index step, int count, const Items<Item, length>& items) {
  if (is_vector<length>(first, step, count)) {
    *reinterpret_cast<Items<Item, length>*>(first) = items;
    return;
  }
  WEFT_UNROLL
  for (int k = 0; k < length; ++k) {
    if (k < count) first[k * step] = items.at[k];
  }
}

}  // namespace weft::detail::gpu::runs
