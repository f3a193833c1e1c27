#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "weft/core/generator.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/math.hpp"
#include "weft/cpu/thread_pool.hpp"

// Random bits come in groups of 16 Philox blocks: first word 0 of each block, then word 1, and so on. That order needs
// no shuffling, and is the same for every vector width.
namespace weft::detail::kernels {
inline namespace WEFT_ISA {

inline constexpr int blocks_per_group = 16;
template <class Word>
inline constexpr int words_per_group = blocks_per_group * 16 / static_cast<int>(sizeof(Word));

/// Writes group number `group` of the stream that begins at `start`: 256 bytes.
[[gnu::noinline]] inline void random_group(const Generator& start, Index group, void* out) {
  using Wide = Vec<std::uint64_t>;
  const std::uint64_t first = start.offset() + static_cast<std::uint64_t>(group) * blocks_per_group;
  for (int block = 0; block < blocks_per_group; block += Wide::size) {
    const auto bits = philox(start.seed(), (iota<std::uint64_t>() + (first + block)).raw);
    for (int word = 0; word < 4; ++word) {
      store(static_cast<std::uint32_t*>(out) + word * blocks_per_group + block,
            convert<std::uint32_t>(Wide(bits.word[word])));
    }
  }
}

/// Draws `count` random Words, and calls `use(words, first, size)` on each group of them, from several threads.
template <class Word, class Use>
void draw_words(Generator& generator, Index count, const Use& use) {
  constexpr Index size = words_per_group<Word>;
  const Index groups = ceil_div(count, size);
  const Generator start = generator.take(static_cast<std::uint64_t>(groups) * blocks_per_group);
  parallel_for(groups, grain_for(4 * size), [&](Index begin, Index end) {
    alignas(64) Word words[size];
    for (Index group = begin; group < end; ++group) {
      random_group(start, group, words);
      use(words, group * size, smaller(size, count - group * size));
    }
  });
}

template <class T>
using WordFor = std::make_unsigned_t<SameWidthInt<Compute<T>>>;

/// Multiples of the type's epsilon / 2 in [0, 1).
template <std::floating_point Real>
[[gnu::always_inline]] inline Vec<Real> unit_interval(const WordFor<Real>* words) {
  constexpr int digits = std::numeric_limits<Real>::digits;
  const auto whole = reinterpret<SameWidthInt<Real>>(load(words) >> (8 * static_cast<int>(sizeof(Real)) - digits));
  return convert<Real>(whole) * (std::numeric_limits<Real>::epsilon() / 2);
}

/// Uniform in [low, high), also after rounding to T.
template <Floating T>
void fill_uniform(Generator& generator, T* out, Index count, Compute<T> low, Compute<T> high) {
  using Real = Compute<T>;
  draw_words<WordFor<T>>(generator, count, [=](const WordFor<T>* words, Index first, Index size) {
    for (Index at = 0; at < size; at += lanes<T>) {
      const Vec<Real> value = fma(unit_interval<Real>(words + at), high - low, low);
      const Vec<Real> rounded = decode<T, lanes<T>>(encode<T, lanes<T>>(value));
      store(out + first + at, where(rounded < high, rounded, low), size - at);
    }
  });
}

/// By the Box-Muller transform, with radii from the first half of each group and angles from the second.
template <Floating T>
void fill_normal(Generator& generator, T* out, Index count, Compute<T> mean, Compute<T> deviation) {
  using Real = Compute<T>;
  draw_words<WordFor<T>>(generator, count, [=](const WordFor<T>* words, Index first, Index size) {
    constexpr Index half = words_per_group<WordFor<T>> / 2;
    for (Index at = 0; at < smaller(size, half); at += lanes<T>) {
      const Vec<Real> radius = sqrt(log(1 - unit_interval<Real>(words + at)) * -2) * deviation;
      const Vec<Real> angle = unit_interval<Real>(words + half + at) * (2 * std::numbers::pi);
      store(out + first + at, fma(radius, cos(angle), mean), size - at);
      if (size > half + at) store(out + first + half + at, fma(radius, sin(angle), mean), size - half - at);
    }
  });
}

/// True with the given probability.
[[gnu::noinline]] inline void fill_bernoulli(Generator& generator, bool* out, Index count, double probability) {
  const auto threshold = static_cast<std::uint32_t>(probability * 0x1p31);
  draw_words<std::uint32_t>(generator, count, [=](const std::uint32_t* words, Index first, Index size) {
    for (Index at = 0; at < size; at += lanes<std::uint32_t>) {
      store(out + first + at, convert<std::uint8_t>(((load(words + at) >> 1) < threshold) & 1), size - at);
    }
  });
}

/// `word` scaled down to [0, range). The bias is below range / 2^64.
inline std::uint64_t below(std::uint64_t range, std::uint64_t word) {
  return static_cast<std::uint64_t>(static_cast<__uint128_t>(word) * range >> 64);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels
