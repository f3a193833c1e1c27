#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::faults {

TEST_CASE("when memory runs out, the cache is emptied and the allocation tried again", "[memory]") {
  constexpr Index megabyte = 1 << 20;
  empty<u8>({512 * megabyte});
  REQUIRE(memory_stats().cached_bytes >= 512 * megabyte);

  rlim_t pages = 0;
  REQUIRE(static_cast<bool>(std::ifstream("/proc/self/statm") >> pages));
  rlimit usual{};
  getrlimit(RLIMIT_AS, &usual);
  const rlimit tight{pages * getpagesize() + 64 * megabyte, usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_AS, &tight) == 0);
  {
    const auto fits_without_the_cache = empty<u8>({384 * megabyte});
    CHECK(memory_stats().cached_bytes == 0);
    CHECK(test::fails_naming("could not get 402653184 bytes", [] { return empty<u8>({384 * megabyte}); }));
  }
  CHECK_NOTHROW(empty<u8>({384 * megabyte}));
  setrlimit(RLIMIT_AS, &usual);
}

TEST_CASE("a checkpoint is wholly old or wholly new, at whichever moment its writer is killed", "[kill]") {
  constexpr Index count = 1 << 20;
  const auto folder = std::filesystem::temp_directory_path() / detail::concat({"weft-soak-", getpid()});
  const auto save = [&](i32 version) {
    save_safetensors(folder / "state", {{"a", full<i32>({count}, version)}, {"b", full<i32>({count}, version)}});
  };
  std::filesystem::create_directory(folder);
  save(0);
  std::mt19937 random(1);
  std::set<i32> versions;
  for (int round = 1; round <= 200; ++round) {
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      try {
        for (i32 version = 1000 * round;; ++version) save(version);
      } catch (const Error&) {
        _exit(1);
      }
    }
    usleep(random() % 100'000);
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    REQUIRE((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));

    const StateDict state = load_safetensors(folder / "state");
    const i32 version = state.at("a").as<i32>()[0].item();
    for (const char* name : {"a", "b"}) REQUIRE(equal(state.at(name).as<i32>(), full<i32>({count}, version)));
    versions.insert(version);
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.path().filename() != "state") std::filesystem::remove(entry);  // what the killed writer had begun
    }
  }
  std::filesystem::remove_all(folder);
  std::printf("200 writers were killed, and left %zu different checkpoints\n", versions.size());
  CHECK(versions.size() > 1);
}

}  // namespace weft::faults
