#include <atomic>
#include <chrono>
#include <thread>

#include "distributed/back_end.hpp"
#include "support/catch.hpp"

namespace weft::test::faults_test {

using dist::Group;

constexpr int culprit = 2;

struct Mishap : std::runtime_error {
  Mishap() : std::runtime_error("the disk is full") {}
};

/// Does nothing until all the others have given up.
void stall(const Group& group) {
  detail::Transport& transport = detail::GroupAccess::line(group).transport();
  for (int rank = 0; rank < 4; ++rank) {
    while (rank != culprit && transport.farewell_of(rank).empty()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

void shorten_timeout(const Group& group) {
  group.barrier();
  detail::GroupAccess::line(group).transport().set_timeout(0.3);
}

void expect_failed_for_good(const Group& group) {
  expect_error({"weft::barrier: the group can no longer be used", "rank 2"}, [&] { group.barrier(); });
}

TEST_CASE("when a rank returns early, the others' next call of any kind says so", "[group]") {
  const std::pair<const char*, void (*)(const Group&)> calls[] = {
      {"weft::all_reduce: ", [](const Group& world) { world.all_reduce(ones({3})); }},
      {"weft::broadcast: ", [](const Group& world) { world.broadcast_async(ones({3}), 1).wait(); }},
      {"weft::all_gather: ", [](const Group& world) { dist::all_gather(ones({3}), world); }},
      {"weft::send: ", [](const Group& world) { world.send(ones({3}), culprit); }},
      {"weft::receive: ", [](const Group& world) { world.receive(ones({3}), culprit); }},
      {"weft::split: ", [](const Group& world) { world.split(0, 0); }},
  };
  for (const auto& call : calls) {
    CHECK_NOTHROW(on_ranks(4, [&](const Group& world) {
      expect(dist::all_reduce(ones({1}), world).item() == 4, "what all ranks called succeeds");
      if (world.rank() == culprit) return;
      expect_error({call.first, "rank 2 has returned"}, [&] { call.second(world); });
      expect_failed_for_good(world);
    }));
  }
}

TEST_CASE("when a rank throws, the others are told, through sub-groups too", "[group]") {
  const auto run = [](const Group& world) {
    const Group pair = world.split(world.rank() / 2, 0);
    if (world.rank() == culprit) throw Mishap();
    if (world.rank() == 3) return expect_error({"weft::barrier", "rank 2 threw"}, [&] { pair.barrier(); });
    pair.barrier();
    expect_error({"weft::all_reduce", "rank 2 threw"}, [&] { world.all_reduce(ones({3})); });
    expect_failed_for_good(pair);
  };
  if (on_gpus() && !gpus_can_be_shared && cuda_device_count() < 4) return;
  // An expectation that fails must not hide behind the mishap.
  std::atomic<int> told = 0;
  bool thrown = false;
  try {
    on_ranks(4, [&](const Group& world) {
      run(world);
      ++told;
    });
  } catch (const Mishap&) {
    thrown = true;
  }
  CHECK((over_mpi() ? told + (thrown ? 1 : 0) == 1 : told == 3 && thrown));
}

TEST_CASE("a rank that stalls is named after the timeout, and finds out when it wakes", "[group]") {
  CHECK_NOTHROW(on_ranks(4, [](const Group& world) {
    const Tensor<float> x = full({100'000}, 1.0F);
    shorten_timeout(world);
    if (world.rank() == culprit) stall(world);
    const dist::Work first = world.all_reduce_async(x), second = world.broadcast_async(x);
    for (int again = 0; again < 2; ++again) {
      expect_error({"weft::all_reduce: ", "rank 2", "did not answer all_reduce(float [100000]", "timeout of 0.3 s"},
                   [&] { first.wait(); });
    }
    expect_error({"weft::broadcast: the group can no longer be used"}, [&] { second.wait(); });
    expect(first.done() && x.to_vector() == std::vector<float>(100'000, 1));
  }));
}

TEST_CASE("ranks that make different calls are told both, and no tensor changes", "[group]") {
  const std::pair<const char*, void (*)(const Group&)> odd_calls[] = {
      {"all_reduce(float [3, 2]",
       [](const Group& world) {
         world.all_reduce(ones({3, 2}));
       }},
      {"all_reduce(int32_t [2, 3]",
       [](const Group& world) {
         world.all_reduce(ones<i32>({2, 3}));
       }},
      {", max)",
       [](const Group& world) {
         world.all_reduce(ones({2, 3}), dist::Reduce::max);
       }},
      {"rank 2 called broadcast(",
       [](const Group& world) {
         world.broadcast(ones({2, 3}));
       }},
      {"rank 2 called barrier.", [](const Group& world) { world.barrier(); }},
      {"for 'unit 7'",
       [](const Group& world) {
         world.labelled("unit 7").all_reduce(ones({2, 3}));
       }},
      {"as its call 2",
       [](const Group& world) {
         expect_error({"'root' is 9"}, [&] { world.broadcast(ones({2, 3}), 9); });
         world.all_reduce(ones({2, 3}));
       }},
  };
  for (const auto& odd : odd_calls) {
    CHECK_NOTHROW(on_ranks(4, [&](const Group& world) {
      const Tensor<float> x = ones({2, 3});
      expect_error({"rank 0 called all_reduce(float [2, 3]", "but rank 2 called", odd.first},
                   [&] { world.rank() == culprit ? odd.second(world) : world.all_reduce(x); });
      expect(values(x) == Values(6, 1));
      expect_failed_for_good(world);
    }));
  }
}

TEST_CASE("roots, long labels and the two ends of a send must agree too", "[group]") {
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    expect_error({"root 0)", "root 1)"}, [&] { world.broadcast(ones({1}), world.rank()); });
  }));
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    const Group labelled = world.labelled(std::string(200, 'x') + std::to_string(world.rank()));
    expect_error({"but rank 1 called barrier for 'xxx"}, [&] { labelled.barrier(); });
  }));
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    expect_error({"rank 0 called send(float [2]", "rank 1 called receive(float [3]"},
                 [&] { world.rank() == 0 ? world.send(ones({2}), 1) : world.receive(ones({3}), 0); });
  }));
}

TEST_CASE("ranks that wait for each other in different groups get an error", "[group]") {
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    const Group twin = world.split(0, 0);
    shorten_timeout(world);
    expect_error({"did not answer barrier"}, [&] { (world.rank() == 0 ? world : twin).barrier(); });
  }));
}

TEST_CASE("a rank that is lost halfway through the elements fails the others", "[group]") {
  CHECK_NOTHROW(on_ranks(4, [](const Group& world) {
    const OnDevice host(Device::cpu());
    const Tensor<float> x = ones({1 << 20});
    if (world.rank() != culprit) {
      expect_error({"weft::all_reduce: rank 2 has returned"}, [&] { world.all_reduce(x); });
      return expect_failed_for_good(world);
    }
    agree_and_do_nothing(world, x);
  }));
}

}  // namespace weft::test::faults_test
