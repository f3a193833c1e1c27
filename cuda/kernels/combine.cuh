#pragma once

#include <cstdint>
#include <limits>

#include "kernels/hints.cuh"
#include "platform.cuh"

// Ways to combine two values, and the values of some of a block's threads.
namespace weft::detail::gpu::linewise {

/// Two sums that are taken together.
template <class C>
struct Pair {
  C first, second;

  template <class Wider>
  constexpr explicit operator Pair<Wider>() const {
    return {first, second};
  }
  constexpr Pair operator+(Pair other) const { return {first + other.first, second + other.second}; }
  constexpr Pair operator*(C factor) const { return {first * factor, second * factor}; }
};
using Sums = Pair<double>;

/// Integers wrap, here and in Multiply.
struct Add {
  template <class V>
  static constexpr V identity() {
    return {};
  }
  template <class V>
  constexpr V operator()(V a, V b) const {
    return a + b;
  }
  constexpr i64 operator()(i64 a, i64 b) const { return static_cast<i64>(static_cast<std::uint64_t>(a) + b); }
};

struct Multiply {
  template <class V>
  static constexpr V identity() {
    return 1;
  }
  template <class V>
  constexpr V operator()(V a, V b) const {
    return a * b;
  }
  constexpr i64 operator()(i64 a, i64 b) const { return static_cast<i64>(static_cast<std::uint64_t>(a) * b); }
};

/// NaN wins, here and in Least.
struct Greatest {
  template <class V>
  static constexpr V identity() {
    return Floating<V> ? -std::numeric_limits<V>::infinity() : std::numeric_limits<V>::lowest();
  }
  template <class V>
  constexpr V operator()(V a, V b) const {
    return a != a || a > b ? a : b;
  }
};

struct Least {
  template <class V>
  static constexpr V identity() {
    return Floating<V> ? std::numeric_limits<V>::infinity() : std::numeric_limits<V>::max();
  }
  template <class V>
  constexpr V operator()(V a, V b) const {
    return a != a || a < b ? a : b;
  }
};

/// Shared memory with a value for each thread.
union Exchange {
  Sums sums[Block::size];
  double reals[Block::size];
  i64 integers[Block::size];

  WEFT_DEVICE Sums* slots_for(Sums /*value*/) { return sums; }
  WEFT_DEVICE double* slots_for(double /*value*/) { return reals; }
  WEFT_DEVICE i64* slots_for(i64 /*value*/) { return integers; }
};

/// The block is made of teams of `depth` rows of `width` threads. Gives each thread the values of its column, combined
/// in a fixed order.
template <class V, class Op>
WEFT_DEVICE V combine_in_team(const Block& block, Exchange& exchange, int width, int depth, V value, Op op) {
  if (depth == 1) return value;
  if (depth == Block::size) return block.reduce(value, op);
  V* const slots = exchange.slots_for(value);
  const int thread = block.thread(), row = thread / width % depth;
  slots[thread] = value;
  block.barrier();
  for (int rows = depth; rows > 1; rows = (rows + 1) / 2) {
    const int half = (rows + 1) / 2, partner = thread + half * width;
    if (row + half < rows && partner < Block::size) slots[thread] = value = op(value, slots[partner]);
    block.barrier();
  }
  value = slots[thread - row * width];
  block.barrier();
  return value;
}

}  // namespace weft::detail::gpu::linewise
