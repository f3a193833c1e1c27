#pragma once

#include <cstdint>

#include "kernels/hints.cuh"
#include "kernels/number_sink.cuh"
#include "weft/core/distributions.hpp"

// The CPU's random numbers. Think of a group of words as four rows: each Philox block then fills one column, so that is
// what a thread takes, and neighbouring threads write neighbouring elements.
namespace weft::detail::gpu::draws {

/// `Deal` turns the four words of a column into four numbers.
template <class Word, class Deal>
struct DrawColumn {
  static constexpr int columns = portable::words_per_group<Word> / 4;

  Generator start;
  Index count;
  NumberSink out;
  Deal deal;

  WEFT_DEVICE void operator()(Index index) const {
    // A 64-bit word joins the words of two blocks.
    constexpr int blocks = sizeof(Word) / 4;
    Word words[4] = {};
    WEFT_UNROLL
    for (int half = 0; half < blocks; ++half) {
      const auto block = philox(start.seed(), start.offset() + static_cast<std::uint64_t>(index) * blocks + half);
      WEFT_UNROLL
      for (int row = 0; row < 4; ++row) words[row] |= static_cast<Word>(block.word[row] << (32 * half));
    }
    const Index first = index / columns * 4 * columns + index % columns;
    deal(words, first, columns, [&](Index at, auto value) {
      if (at < count) out.set(at, value);
    });
  }
};

template <class Word, class Deal>
void draw(Generator& generator, const View& out, const Deal& deal) {
  using Kernel = DrawColumn<Word, Deal>;
  const Index count = out.shape.numel();
  for_each_index(out.device, blocks_for(count, portable::words_per_group<Word>) * Kernel::columns,
                 Kernel{portable::take_words<Word>(generator, count), count, NumberSink(out), deal});
}

template <class Real>
WEFT_DEVICE Real unit_interval(portable::WordFor<Real> word) {
  return static_cast<Real>(word >> portable::spare_bits<Real>) * portable::unit_step<Real>;
}

/// Each number is `f(word, position)`.
template <class F>
struct OneByOne {
  F f;

  template <class Word, class Set>
  WEFT_DEVICE void operator()(const Word (&words)[4], Index first, Index step, const Set& set) const {
    WEFT_UNROLL
    for (int row = 0; row < 4; ++row) set(first + row * step, f(words[row], first + row * step));
  }
};

template <class Real>
struct Uniform {
  Real low, high;
  NumberSink out;

  WEFT_DEVICE Real operator()(portable::WordFor<Real> word, Index /*position*/) const {
    return portable::uniform_between(unit_interval<Real>(word), low, high, [&](Real x) { return out.rounded(x); });
  }
};

/// For a function of the word alone.
template <class F>
struct Anywhere {
  F f;

  template <class Word>
  WEFT_DEVICE Index operator()(Word word, Index /*position*/) const {
    return f(word);
  }
};

template <class Real>
struct Normal {
  Real mean, deviation;

  template <class Word, class Set>
  WEFT_DEVICE void operator()(const Word (&words)[4], Index first, Index step, const Set& set) const {
    WEFT_UNROLL
    for (int row = 0; row < 2; ++row) {
      const portable::NormalPair<Real> pair(unit_interval<Real>(words[row]), unit_interval<Real>(words[row + 2]), mean,
                                            deviation);
      set(first + row * step, pair.first());
      set(first + (row + 2) * step, pair.second());
    }
  }
};

}  // namespace weft::detail::gpu::draws
