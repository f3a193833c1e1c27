#pragma once

#include <cstddef>

#include "weft/core/allocator.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::detail::kernels {
inline namespace WEFT_ISA {
namespace norms {

/// Adds up `count` rows of partial sums, in order and in double. `width` is a multiple of the vector width.
template <class C>
[[gnu::noinline]] void sum_rows(const C* rows, Index count, Index width, double* totals) {
  constexpr int step = lanes<double>;
  parallel_for(width / step, grain_for(count * step / 4), [&](Index begin, Index end) {
    for (Index column = begin * step; column < end * step; column += step) {
      Vec<double> total = 0;
      for (Index row = 0; row < count; ++row) total += convert<double>(load<C, step>(rows + row * width + column));
      store(totals + column, total);
    }
  });
}

/// Partial sums for the gradients of a weight and a bias. Each block of the batch adds to a row of its own, so the
/// result does not depend on which thread takes which block.
template <class C>
class AffineSums {
 public:
  AffineSums(Index blocks, Index size)
      : blocks_(blocks), size_(size), padded_(round_up(size, lanes<C>)), rows_(2 * blocks * padded_) {}

  /// Comes before the first addition, on the thread that adds. Clearing the last columns clears the padding too.
  void clear(Index block, Index first, Index count) const {
    const auto bytes = static_cast<std::size_t>(first + count == size_ ? padded_ - first : count) * sizeof(C);
    __builtin_memset(weight(block) + first, 0, bytes);
    __builtin_memset(bias(block) + first, 0, bytes);
  }

  C* weight(Index block) const { return rows_.data() + 2 * block * padded_; }
  C* bias(Index block) const { return weight(block) + padded_; }

  /// Either gradient may be null.
  void finish(C* grad_weight, C* grad_bias) const {
    const Scratch<double> totals(2 * padded_);
    sum_rows(rows_.data(), blocks_, 2 * padded_, totals.data());
    for (Index i = 0; i < size_; ++i) {
      if (grad_weight != nullptr) grad_weight[i] = static_cast<C>(totals[i]);
      if (grad_bias != nullptr) grad_bias[i] = static_cast<C>(totals[padded_ + i]);
    }
  }

 private:
  Index blocks_, size_, padded_;
  Scratch<C> rows_;
};

}  // namespace norms
}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
