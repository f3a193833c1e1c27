#include <chrono>
#include <mutex>
#include <set>
#include <thread>

#include "distributed/back_end.hpp"
#include "support/catch.hpp"

namespace weft::test::spawn_test {

using dist::Group;

TEST_CASE("spawn rethrows the cause of a failure, even when its echoes come first", "[threads]") {
  const auto run = [](const Group& world) {
    if (world.rank() != 1) return world.barrier();
    while (detail::GroupAccess::line(world).transport().farewell_of(0).empty()) std::this_thread::yield();
    throw 7;
  };
  CHECK_THROWS_AS(dist::spawn(3, run, {.timeout = std::chrono::milliseconds(20)}), int);
  CHECK(fails_naming("rank 0 has returned", [] {
    dist::spawn(2, [](const Group& world) {
      if (world.rank() == 1) world.barrier();
    });
  }));
}

TEST_CASE("spawn and init refuse what cannot work") {
  CHECK(fails_naming("weft::spawn: 'ranks' is 0", [] { dist::spawn(0, [](Group&) {}); }));
  CHECK(fails_naming("weft::spawn: 'timeout' is -1 s", [] { dist::spawn(1, [](Group&) {}, {.timeout = -1}); }));
  CHECK(fails_naming("link weft::mpi", [] { dist::init(); }));
}

TEST_CASE("a group and a Work that outlive their rank give errors", "[threads]") {
  Group kept;
  dist::Work pending;
  dist::spawn(2, [&](const Group& world) {
    if (world.rank() == 1) return;
    kept = world;
    pending = world.all_reduce_async(ones({3}));
  });
  CHECK(fails_naming("has returned", [&] { pending.wait(); }));
  CHECK(fails_naming("can no longer be used", [&] { kept.barrier(); }));
}

TEST_CASE("each rank draws its own numbers, which the caller's seed decides", "[threads]") {
  const auto seeds = [] {
    std::vector<std::uint64_t> found(3);
    dist::spawn(3, [&](const Group& world) { found[world.rank()] = default_generator().seed(); });
    return found;
  };
  manual_seed(5);
  const auto first = seeds(), second = seeds();
  manual_seed(5);
  CHECK(seeds() == first);
  CHECK(std::set{first[0], first[1], first[2], second[0], second[1], second[2]}.size() == 6);
}

TEST_CASE("8 ranks divide 16 threads, and do not take them each", "[threads]") {
  const int usual = get_num_threads();
  set_num_threads(16);
  CHECK_NOTHROW(dist::spawn(8, [](const Group& world) {
    std::mutex mutex;
    std::set<std::thread::id> helpers;
    parallel_for(64, 1, [&](Index /*begin*/, Index /*end*/) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      const std::lock_guard lock(mutex);
      helpers.insert(std::this_thread::get_id());
    });
    expect(helpers.size() <= 2);
    expect(dist::all_reduce(ones({1}), world).item() == 8);
  }));
  set_num_threads(usual);
}

}  // namespace weft::test::spawn_test
