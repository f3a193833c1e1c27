#include "weft/cpu/thread_pool.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/core/allocator.hpp"

namespace weft::thread_pool_test {

bool covers_once(Index count, Index grain) {
  std::vector<int> visits(count);
  parallel_for(count, grain, [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) ++visits[k];
  });
  return std::count(visits.begin(), visits.end(), 1) == count;
}

struct Threads {
  explicit Threads(int count) { set_num_threads(count); }
  ~Threads() { detail::ThreadPool::instance().set_threads(usual); }
  int usual = detail::ThreadPool::instance().threads();
};

TEST_CASE("parallel_for covers its range once on any number of threads", "[threads]") {
  const Threads threads(GENERATE(1, 2, 3, 7));
  for (const Index count : {0, 1, 2, 7, 100, 1001}) {
    for (const Index grain : {0, 1, 3, 64}) CHECK(covers_once(count, grain));
  }
}

TEST_CASE("callers that find the pool busy run inline", "[threads]") {
  const Threads threads(3);
  std::atomic<int> wrong = 0;
  const auto nested = [&] {
    for (int round = 0; round < 200; ++round)
      parallel_for(4, 1, [&](Index, Index) { wrong += covers_once(50, 1) ? 0 : 1; });
  };
  std::thread other(nested);
  nested();
  other.join();
  CHECK(wrong == 0);
}

TEST_CASE("an exception on any thread reaches the caller, and the pool goes on", "[threads]") {
  const Threads threads(3);
  for (Index faulty = 0; faulty < 60; ++faulty) {
    const auto task = [&](Index begin, Index end) {
      if (begin <= faulty && faulty < end) throw std::domain_error("faulty");
    };
    CHECK_THROWS_AS(parallel_for(60, 1, task), std::domain_error);
    CHECK(covers_once(60, 1));
  }
}

TEST_CASE("a child that is forked while another thread works can still compute", "[threads][fork]") {
  const Threads threads(3);
  std::atomic<bool> done = false;
  std::thread worker([&] {
    while (!done) parallel_for(1000, 1, [](Index, Index end) { const detail::Scratch<char> workspace(end); });
  });
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      const detail::Scratch<char> workspace(1000);
      _exit(covers_once(1000, 1) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
  done = true;
  worker.join();
}

TEST_CASE("a thread count out of range is refused", "[threads]") {
  CHECK(test::error_of([] { set_num_threads(0); }) == "weft::set_num_threads: 'count' is 0, expected 1 to 256.");
}

}  // namespace weft::thread_pool_test
