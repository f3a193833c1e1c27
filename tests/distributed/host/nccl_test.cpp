#include <thread>

#include "distributed/back_end.hpp"
#include "network.cuh"
#include "support/catch.hpp"

// What only a pretend network can be made to do.
namespace weft::test::nccl_test {

using detail::gpu::pretend::network;
using dist::Group;

const bool shares_gpus = (gpus_can_be_shared = true);

/// Mends the network, and checks that nothing was left open.
struct Outage {
  Outage() = default;
  Outage(const Outage&) = delete;
  Outage& operator=(const Outage&) = delete;
  ~Outage() {
    network.cut = network.reports = false;
    network.refuses_rank = -1;
    CHECK(network.open_connections == 0);
  }
};

void wait_until_left(const Group& world) {
  while (detail::GroupAccess::line(world).transport().farewell_of(world.rank()).empty()) std::this_thread::yield();
}

TEST_CASE("a collective on GPUs is queued, and the host does not wait for it", "[group]") {
  const Outage outage;
  network.cut = true;
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    const Tensor<float> x = to(tensor<float>({1, 2}), detail::modes.device);
    const auto waits = gpu_waits();
    const dist::Work work = world.all_reduce_async(x);
    work.wait();
    expect(!work.done() && gpu_waits() == waits);
    world.barrier();
    expect(values(x) == Values{2, 4} && work.done());
  }));
}

TEST_CASE("a collective that never ends on the GPU is aborted, and its result cannot be read", "[group]") {
  for (const bool noticed : {false, true}) {
    const Outage outage;
    network.cut = true;
    CHECK_NOTHROW(on_ranks(2, [&](const Group& world) {
      const Tensor<float> x = ones({3});
      const dist::Work work = world.all_reduce_async(x);
      work.wait();
      world.barrier();
      if (noticed) network.reports = true;
      if (!noticed) detail::GroupAccess::line(world).transport().set_timeout(0.05);
      wait_until_left(world);
      const char* const cause = noticed ? "NCCL failed on rank" : "did not end on the GPU of rank";
      expect_error({cause, "all_reduce(float [3] on a GPU, sum)"}, [&] { x.to_vector(); });
      expect_error({"weft::all_reduce: ", cause}, [&] { work.wait(); });
      expect_error({"can no longer be used", cause}, [&] { world.barrier(); });
    }));
  }
}

TEST_CASE("a rank that cannot connect, or is lost before it queues a call, fails the others", "[group]") {
  const Outage outage;
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    const Tensor<float> x = ones({3});
    world.all_reduce(x);
    expect(values(x) == Values(3, 2));
    if (world.rank() == 1) return agree_and_do_nothing(world, x, 2);
    const dist::Work work = world.all_reduce_async(x);
    while (detail::GroupAccess::line(world).transport().farewell_of(1).empty()) std::this_thread::yield();
    detail::GroupAccess::line(world).transport().set_timeout(0.05);
    expect_error({"weft::all_reduce: ", "did not end on the GPU of rank 0"}, [&] { work.wait(); });
    expect_error({"not to be trusted"}, [&] { synchronize(x.device()); });
  }));
  network.refuses_rank = 0;
  CHECK_NOTHROW(on_ranks(1, [](const Group& world) {
    expect_error({"weft::broadcast: NCCL failed on rank 0 in connecting"}, [&] { world.broadcast(ones({3})); });
  }));
}

TEST_CASE("ranks must agree on the kind of device, and keep to one GPU each", "[group]") {
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    const Tensor<float> x = to(ones({3}), world.rank() == 0 ? Device::cpu() : Device::cuda());
    expect_error({"rank 1 called broadcast(float [3] on a GPU"}, [&] { world.broadcast(x); });
  }));
  CHECK_NOTHROW(on_ranks(1, [](const Group& world) {
    world.broadcast(ones({3}));
    expect_error({"is on cuda:1, expected cuda:0"}, [&] { world.broadcast(to(ones({3}), Device::cuda(1))); });
  }));
}

}  // namespace weft::test::nccl_test
