#include "weft/core/generator.hpp"

#include <cstdint>
#include <thread>

#include "support/catch.hpp"

namespace weft::generator_test {

TEST_CASE("Philox gives the published block for a zero key and counter", "[random]") {
  const auto block = detail::philox<std::uint64_t>(0, 0);
  CHECK(block.word[0] == 0x6627E8D5);
  CHECK(block.word[1] == 0xE169C58D);
  CHECK(block.word[2] == 0xBC57AC4C);
  CHECK(block.word[3] == 0x9B00DBD8);
}

TEST_CASE("each thread has a generator of its own", "[random]") {
  manual_seed(5);
  Generator theirs;
  std::thread([&] {
    theirs = default_generator();
    manual_seed(6);
  }).join();
  CHECK(theirs.seed() != 5);
  CHECK(default_generator() == Generator(5));
}

}  // namespace weft::generator_test
