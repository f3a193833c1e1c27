#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace weft {

/// Counter-based random numbers (Philox 4x32-10). Block n of a stream is a function of the seed and n alone, so a draw
/// gives the same numbers on any number of threads, and these two integers are the whole state.
class Generator {
 public:
  constexpr explicit Generator(std::uint64_t seed = 0, std::uint64_t offset = 0) : seed_(seed), offset_(offset) {}

  constexpr std::uint64_t seed() const { return seed_; }
  /// How many 128-bit blocks have been drawn.
  constexpr std::uint64_t offset() const { return offset_; }
  constexpr void manual_seed(std::uint64_t seed) { *this = Generator(seed); }

  /// Sets `blocks` blocks aside for one draw, and returns the state at their start.
  constexpr Generator take(std::uint64_t blocks) { return Generator(seed_, std::exchange(offset_, offset_ + blocks)); }

  friend constexpr bool operator==(const Generator&, const Generator&) = default;

 private:
  std::uint64_t seed_;
  std::uint64_t offset_;
};

/// The calling thread's generator. Until it is seeded, the first thread to ask has seed 0 and every other its own.
inline Generator& default_generator() {
  static std::atomic<std::uint64_t> threads{0};
  static thread_local Generator generator(threads.fetch_add(1, std::memory_order_relaxed) * 0x9E3779B97F4A7C15U);
  return generator;
}

/// Seeds the calling thread's generator.
inline void manual_seed(std::uint64_t seed) { default_generator().manual_seed(seed); }

namespace detail {

/// Makes `generator` the thread's own until the end of the scope.
class GeneratorScope {
 public:
  explicit GeneratorScope(Generator generator) : previous_(std::exchange(default_generator(), generator)) {}
  GeneratorScope(const GeneratorScope&) = delete;
  GeneratorScope& operator=(const GeneratorScope&) = delete;
  ~GeneratorScope() { default_generator() = previous_; }

 private:
  Generator previous_;
};

/// Four 32-bit words, each in the low half of a `Wide`: a 64-bit unsigned integer, or a SIMD vector of them.
template <class Wide>
struct PhiloxBlock {
  Wide word[4];
};

/// Block `counter` of the stream `seed` (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
template <class Wide>
[[gnu::always_inline]] constexpr PhiloxBlock<Wide> philox(std::uint64_t seed, Wide counter) {
  constexpr std::uint64_t low = 0xFFFFFFFFU;
  Wide a = counter & low, b = counter >> 32, c = Wide{}, d = Wide{};
  std::uint64_t key0 = seed & low, key1 = seed >> 32;
  for (int round = 0; round < 10; ++round) {
    const Wide first = a * std::uint64_t{0xD2511F53U}, second = c * std::uint64_t{0xCD9E8D57U};
    a = (second >> 32) ^ b ^ key0;
    b = second & low;
    c = (first >> 32) ^ d ^ key1;
    d = first & low;
    key0 = (key0 + 0x9E3779B9U) & low;
    key1 = (key1 + 0xBB67AE85U) & low;
  }
  return {{a, b, c, d}};
}

/// The seed of the stream that has number `index` among those that branch off at `source`.
constexpr std::uint64_t branch_seed(const Generator& source, std::uint64_t index) {
  const auto block = philox(source.seed(), source.offset() + index);
  return block.word[0] << 32 | block.word[1];
}

}  // namespace detail
}  // namespace weft
