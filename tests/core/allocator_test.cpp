#include "weft/core/allocator.hpp"

#include <cmath>
#include <cstdint>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"

namespace weft::allocator_test {

using Block = detail::Scratch<char>;

TEST_CASE("the cache stays under its limit, whichever thread frees", "[allocator]") {
  constexpr std::size_t limit = std::size_t{256} << 20;
  const std::size_t live = memory_stats().live_bytes;
  set_cache_limit(limit);
  std::mt19937 random(1);
  std::size_t most_cached = 0, misaligned = 0;
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::unique_ptr<Block>> mine, theirs;
    for (int k = 0; k < 50; ++k) {
      const double exponent = 10 + 16 * std::generate_canonical<double, 32>(random);
      auto block = std::make_unique<Block>(static_cast<std::int64_t>(std::exp2(exponent)));
      misaligned += reinterpret_cast<std::uintptr_t>(block->data()) % 64;
      (k % 3 == 0 ? theirs : mine).push_back(std::move(block));
    }
    std::thread other([&] { theirs.clear(); });
    mine.clear();
    other.join();
    most_cached = std::max(most_cached, memory_stats().cached_bytes);
  }
  CHECK(most_cached <= limit);
  CHECK(misaligned == 0);
  CHECK(memory_stats().live_bytes == live);
  set_cache_limit(detail::Allocator::default_cache_limit);
}

TEST_CASE("a freed block is used again", "[allocator]") {
  set_cache_limit(std::size_t{1} << 20);
  { const Block first(100000); }
  const std::size_t before = memory_stats().system_allocations;
  { const Block second(99000); }
  CHECK(memory_stats().system_allocations == before);
  set_cache_limit(detail::Allocator::default_cache_limit);
}

TEST_CASE("a failed allocation empties the cache and names the size", "[allocator]") {
  { const Block cached(1 << 20); }
  CHECK(test::fails_naming("out of memory: could not get 1125899906842624 bytes",
                           [] { return Block(std::int64_t{1} << 50).data(); }));
  CHECK(memory_stats().cached_bytes == 0);
}

}  // namespace weft::allocator_test
