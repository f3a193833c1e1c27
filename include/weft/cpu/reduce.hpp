#pragma once

#include <limits>

#include "weft/core/allocator.hpp"
#include "weft/core/function_ref.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/thread_pool.hpp"

// A reduction is a tree of passes, each of which shortens one axis by a fixed factor. That keeps rounding errors small,
// gives every thread work, and makes the result independent of their number.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

struct SumOf {
  template <class T>
  static constexpr T identity = 0;
  [[gnu::always_inline]] auto operator()(auto a, auto b) const { return a + b; }
};

struct ProductOf {
  template <class T>
  static constexpr T identity = 1;
  [[gnu::always_inline]] auto operator()(auto a, auto b) const { return a * b; }
};

/// NaN wins, here and in MinOf.
struct MaxOf {
  template <class T>
  static constexpr T identity = std::numeric_limits<T>::has_infinity ? -std::numeric_limits<T>::infinity()
                                                                     : std::numeric_limits<T>::lowest();
  [[gnu::always_inline]] auto operator()(auto a, auto b) const { return where(a != a, a, max(a, b)); }
};

struct MinOf {
  template <class T>
  static constexpr T identity = std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity()
                                                                     : std::numeric_limits<T>::max();
  [[gnu::always_inline]] auto operator()(auto a, auto b) const { return where(a != a, a, min(a, b)); }
};

/// Reduces (outer, length, inner) to (outer, blocks, inner), each block covering `block_length` of the middle axis.
struct ReducePass {
  const void* from;
  void* to;
  Index outer, length, inner, block_length, blocks;
  /// Divides the result: 1, but for the last pass of a mean.
  double divisor;
};

template <class Combine, class In, class Total>
class Reducer {
 public:
  [[gnu::always_inline]] static void run(const ReducePass& pass) {
    if (pass.inner == 1 && pass.length <= longest_scalar_run) return reduce_short_runs(pass);
    const Index strips = ceil_div(pass.inner, strip_width);
    const Index work = smaller(pass.length, pass.block_length) * smaller(pass.inner, strip_width);
    parallel_for(pass.outer * pass.blocks * strips, grain_for(work), [&](Index begin, Index end) {
      Index block = begin / strips, column = begin % strips * strip_width;
      Index outer = block / pass.blocks, first = block % pass.blocks * pass.block_length;
      for (Index item = begin; item < end; ++item) {
        const In* from = static_cast<const In*>(pass.from) + (outer * pass.length + first) * pass.inner + column;
        Total* to = static_cast<Total*>(pass.to) + block * pass.inner + column;
        reduce_strip(from, smaller(pass.block_length, pass.length - first), pass.inner - column, to, pass);
        if ((column += strip_width) < pass.inner) continue;
        column = 0;
        ++block;
        if ((first += pass.block_length) < pass.length) continue;
        first = 0;
        ++outer;
      }
    });
  }

 private:
  using V = Vec<Total>;
  static constexpr int chains = 4;
  static constexpr Index strip_width = Index{chains} * V::size;
  static constexpr Total identity = Combine::template identity<Total>;

  // Folding a vector's lanes takes longer than adding up so few elements.
  static constexpr Index longest_scalar_run = 6;

  static void reduce_short_runs(const ReducePass& pass) {
    parallel_for(pass.outer, grain_for(4 * pass.length), [&](Index begin, Index end) {
      const In* from = static_cast<const In*>(pass.from) + begin * pass.length;
      for (Index run = begin; run < end; ++run) {
        Vec<Total, 1> total = identity;
        for (Index k = 0; k < pass.length; ++k) total = Combine{}(total, convert<Total>(load<In, 1>(from++)));
        if constexpr (std::floating_point<Total>) total = total / pass.divisor;
        static_cast<Total*>(pass.to)[run] = total[0];
      }
    });
  }

  [[gnu::always_inline]] static V read(const In* from, Index count) {
    const V value = convert<Total>(load<In, V::size>(from, count));
    return count >= V::size ? value : where(iota<Total>() < count, value, identity);
  }

  // A dense run is folded as rows of `strip_width`, and then across the lanes.
  [[gnu::always_inline]] static void reduce_strip(const In* from, Index length, Index width, Total* to,
                                                  const ReducePass& pass) {
    constexpr Combine combine;
    const bool dense = pass.inner == 1;
    const Index step = dense ? strip_width : pass.inner;
    V total[chains] = {identity, identity, identity, identity};
    for (Index at = 0; at < length * pass.inner; at += step) {
      const Index count = dense ? length - at : width;
#pragma GCC unroll 4
      for (int k = 0; k < chains; ++k) {
        if (count > k * V::size) total[k] = combine(total[k], read(from + at + k * V::size, count - k * V::size));
      }
    }
    if (dense) total[0] = fold_lanes(combine(combine(total[0], total[1]), combine(total[2], total[3])), combine);
#pragma GCC unroll 4
    for (int k = 0; k < chains; ++k) {
      if (width <= k * V::size) break;
      if constexpr (std::floating_point<Total>) {
        if (pass.divisor != 1) total[k] = total[k] / pass.divisor;
      }
      store(to + k * V::size, total[k], width - k * V::size);
    }
  }
};

template <class Combine, class In, class Total>
void reduce_pass(const ReducePass& pass) {
  Reducer<Combine, In, Total>::run(pass);
}

struct ReduceKernels {
  /// Reads the input's type. Later passes read totals.
  void (*first)(const ReducePass&);
  void (*later)(const ReducePass&);
  int total_size;
};

template <class Combine, class In, class Total>
inline constexpr ReduceKernels reduce_kernels{reduce_pass<Combine, In, Total>, reduce_pass<Combine, Total, Total>,
                                              sizeof(Total)};

/// Reduces a row-major array of `shape` to one of `kept`, which has a 1 for each axis that goes.
[[gnu::noinline]] inline void reduce(const ReduceKernels& kernels, const void* from, Shape shape, const Shape& kept,
                                     void* to, double divisor) {
  if (kept.numel() == 0) return;
  int last = shape.rank();
  while (last > 0 && shape[last - 1] == kept[last - 1]) --last;
  int first = last;
  while (first > 0 && kept[first - 1] == 1) --first;
  ReducePass pass{
      from, to, shape.product(0, first), shape.product(first, last), shape.product(last, shape.rank()), 0, 0, divisor};
  pass.block_length = pass.inner == 1 ? 4096 : 128;
  pass.blocks = larger(ceil_div(pass.length, pass.block_length), 1);
  for (int axis = first; axis < last; ++axis) shape[axis] = axis == first ? pass.blocks : 1;
  if (shape == kept) return kernels.first(pass);

  const Scratch<std::byte> partial(shape.numel() * kernels.total_size);
  pass.to = partial.data();
  pass.divisor = 1;
  kernels.first(pass);
  reduce({kernels.later, kernels.later, kernels.total_size}, partial.data(), shape, kept, to, divisor);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
