#pragma once

#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "weft/core/element.hpp"
#include "weft/core/generator.hpp"
#include "weft/core/number_maths.hpp"
#include "weft/core/shape.hpp"

// From random bits to random numbers, on every device. The bits come in groups of 16 Philox blocks: first word 0 of
// each block, then word 1, and so on. That order needs no shuffling, and is the same for every vector width.
namespace weft::detail::portable {

inline constexpr int blocks_per_group = 16;
template <class Word>
inline constexpr int words_per_group = blocks_per_group * 16 / static_cast<int>(sizeof(Word));

/// What one random T is made from.
template <class T>
using WordFor = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

/// Sets aside the groups that hold `count` Words, and gives the state at their start.
template <class Word>
constexpr Generator take_words(Generator& generator, Index count) {
  return generator.take(static_cast<std::uint64_t>(ceil_div(count, words_per_group<Word>)) * blocks_per_group);
}

/// A word without its low `spare_bits`, times `unit_step`, is uniform in [0, 1).
template <class Real>
inline constexpr int spare_bits = 8 * static_cast<int>(sizeof(Real)) - std::numeric_limits<Real>::digits;
template <class Real>
inline constexpr Real unit_step = std::numeric_limits<Real>::epsilon() / 2;

/// Uniform in [low, high), also after `rounded` has taken it to the element type.
template <class V, class Round>
[[gnu::always_inline]] constexpr V uniform_between(V unit, V low, V high, Round rounded) {
  const V value = rounded(fma(unit, high - low, low));
  return where(value < high, value, low);
}

/// Two normal numbers from two uniform ones, by the Box-Muller transform. A group's first half gives the radii, and its
/// second the angles.
template <class V>
class NormalPair {
 public:
  [[gnu::always_inline]] constexpr NormalPair(V for_radius, V for_angle, V mean, V deviation)
      : mean_(mean),
        radius_(sqrt(log(1 - for_radius) * -2) * deviation),
        angle_(for_angle * static_cast<V>(2 * std::numbers::pi)) {}

  [[gnu::always_inline]] constexpr V first() const { return fma(radius_, cos(angle_), mean_); }
  [[gnu::always_inline]] constexpr V second() const { return fma(radius_, sin(angle_), mean_); }

 private:
  V mean_, radius_, angle_;
};

/// Whether a 32-bit word comes out true, which it does with the given probability.
class Chance {
 public:
  constexpr explicit Chance(double probability) : threshold_(static_cast<std::uint32_t>(probability * 0x1p31)) {}

  template <class Words>
  [[gnu::always_inline]] constexpr auto operator()(Words words) const {
    return (words >> 1) < threshold_;
  }

 private:
  std::uint32_t threshold_;
};

/// `word` scaled down to [0, range). The bias is below range / 2^64.
constexpr std::uint64_t below(std::uint64_t range, std::uint64_t word) {
  return static_cast<std::uint64_t>(static_cast<__uint128_t>(word) * range >> 64);
}

/// An integer in [low, high) from a 64-bit word.
struct IntegerBetween {
  Index low, high;

  constexpr Index operator()(std::uint64_t word) const {
    const auto start = static_cast<std::uint64_t>(low);
    return static_cast<Index>(start + below(static_cast<std::uint64_t>(high) - start, word));
  }
};

/// To draw without replacement, each category arrives after an exponential wait whose rate is its weight, and the first
/// to arrive are taken. This is the logarithm of that wait.
template <class Real>
constexpr Real arrival_time(Real unit, Real weight) {
  return log(-std::log1p(-unit)) - log(weight);
}

}  // namespace weft::detail::portable
