#pragma once

#include <concepts>
#include <cstdint>

#include "weft/core/distributions.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/math.hpp"
#include "weft/cpu/thread_pool.hpp"

// Runs core/distributions.hpp on SIMD vectors.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

using portable::blocks_per_group;
using portable::WordFor;
using portable::words_per_group;

/// Writes group number `group` of the stream that begins at `start`: 256 bytes.
template <class Word>
[[gnu::noinline]] void random_group(const Generator& start, Index group, Word* out) {
  using Wide = Vec<std::uint64_t>;
  const std::uint64_t first = start.offset() + static_cast<std::uint64_t>(group) * blocks_per_group;
  for (int block = 0; block < blocks_per_group; block += Wide::size) {
    const auto bits = philox(start.seed(), (iota<std::uint64_t>() + (first + block)).raw);
    for (int word = 0; word < 4; ++word) {
      store(reinterpret_cast<std::uint32_t*>(out) + word * blocks_per_group + block,
            convert<std::uint32_t>(Wide(bits.word[word])));
    }
  }
}

/// Draws `count` random Words, and calls `use(words, first, size)` on each group of them, from several threads.
template <class Word, class Use>
void draw_words(Generator& generator, Index count, const Use& use) {
  constexpr Index size = words_per_group<Word>;
  const Generator start = portable::take_words<Word>(generator, count);
  parallel_for(ceil_div(count, size), grain_for(4 * size), [&](Index begin, Index end) {
    alignas(64) Word words[size];
    for (Index group = begin; group < end; ++group) {
      random_group(start, group, words);
      use(words, group * size, smaller(size, count - group * size));
    }
  });
}

/// Multiples of the type's epsilon / 2 in [0, 1).
template <std::floating_point Real>
[[gnu::always_inline]] inline Vec<Real> unit_interval(const WordFor<Real>* words) {
  return convert<Real>(reinterpret<SameWidthInt<Real>>(load(words) >> portable::spare_bits<Real>)) *
         portable::unit_step<Real>;
}

template <Floating T>
void fill_uniform(Generator& generator, T* out, Index count, Compute<T> low, Compute<T> high) {
  using Real = Compute<T>;
  draw_words<WordFor<T>>(generator, count, [=](const WordFor<T>* words, Index first, Index size) {
    const auto rounded = [](Vec<Real> value) { return decode<T, lanes<T>>(encode<T, lanes<T>>(value)); };
    for (Index at = 0; at < size; at += lanes<T>) {
      const Vec<Real> unit = unit_interval<Real>(words + at);
      store(out + first + at, portable::uniform_between<Vec<Real>>(unit, low, high, rounded), size - at);
    }
  });
}

template <Floating T>
void fill_normal(Generator& generator, T* out, Index count, Compute<T> mean, Compute<T> deviation) {
  using Real = Compute<T>;
  draw_words<WordFor<T>>(generator, count, [=](const WordFor<T>* words, Index first, Index size) {
    constexpr Index half = words_per_group<WordFor<T>> / 2;
    for (Index at = 0; at < smaller(size, half); at += lanes<T>) {
      const portable::NormalPair<Vec<Real>> pair(unit_interval<Real>(words + at),
                                                 unit_interval<Real>(words + half + at), mean, deviation);
      store(out + first + at, pair.first(), size - at);
      if (size > half + at) store(out + first + half + at, pair.second(), size - half - at);
    }
  });
}

/// True with the given probability.
template <std::same_as<bool> Flag>
[[gnu::noinline]] void fill_bernoulli(Generator& generator, Flag* out, Index count, double probability) {
  const portable::Chance chance(probability);
  draw_words<std::uint32_t>(generator, count, [=](const std::uint32_t* words, Index first, Index size) {
    for (Index at = 0; at < size; at += lanes<std::uint32_t>) {
      store(out + first + at, convert<std::uint8_t>(chance(load(words + at)) & 1), size - at);
    }
  });
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
