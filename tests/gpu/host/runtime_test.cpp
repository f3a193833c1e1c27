#include <thread>
#include <utility>
#include <weft/weft.hpp>

#include "platform.cuh"
#include "support/catch.hpp"
#include "support/checks.hpp"

// What only a pretend machine can be made to do.
namespace weft::gpu_runtime_test {

using namespace test;
namespace unit = detail::gpu;

constexpr Device gpu = Device::cuda();

std::string problem_with(int driver_version, int gpus) {
  unit::pretend::Machine& machine = unit::pretend::machine();
  std::swap(machine.driver_version, driver_version);
  std::swap(machine.visible_gpus, gpus);
  const unit::Census found = unit::take_census();
  machine.driver_version = driver_version;
  machine.visible_gpus = gpus;
  return found.count == 0 ? found.problem : "none";
}

TEST_CASE("no driver, an old driver and no GPU are told apart") {
  CHECK(problem_with(0, 1).starts_with("no NVIDIA driver is installed"));
  CHECK(problem_with(12040, 1).starts_with("the NVIDIA driver supports CUDA 12.4, expected 13 or later"));
  CHECK(problem_with(13000, 0).starts_with("the NVIDIA driver finds no GPU"));
  CHECK(problem_with(13000, 1) == "none");
}

TEST_CASE("a full GPU gives up its cache before it is out of memory") {
  const OnDevice scope(gpu);
  empty_cache(gpu);
  unit::pretend::Machine& machine = unit::pretend::machine();
  const std::size_t usual = std::exchange(machine.capacity, machine.used[0] + 1'000'000);
  set_cache_limit(machine.capacity, gpu);
  empty<u8>({600'000});
  CHECK(memory_stats(gpu).cached_bytes >= 600'000);
  const auto held = empty<u8>({700'000});
  CHECK(memory_stats(gpu).cached_bytes == 0);
  CHECK(fails_naming("out of memory on cuda:0: could not get 400000 bytes", [] { empty<u8>({400'000}); }));
  set_cache_limit(0, gpu);
  machine.capacity = usual;
}

TEST_CASE("a kernel's first fault is thrown once, by whatever next waits for its GPU") {
  const auto x = to(ones({2}), gpu);
  const auto spoil = [] {
    const unit::Faults faults(gpu, "lookup", "got {value}, expected below {limit}.");
    unit::for_each_index(gpu, 3, [=](Index at) { faults.report(7 + at, 5); });
  };
  const auto check_thrown_by = [&](const auto& waiting) {
    spoil();
    synchronize(Device::cuda(1));
    CHECK(fails_naming("weft::lookup: got 7, expected below 5.", waiting));
    CHECK(error_of(waiting) == "no error");
  };
  check_thrown_by([] { synchronize(gpu); });
  check_thrown_by([&] { x.to_vector(); });
  check_thrown_by([&] { to(x, Device::cpu(), {.non_blocking = true}).to_vector(); });
}

TEST_CASE("a failure in a destructor is thrown by the next wait") {
  unit::check_later(unit::cudaErrorInvalidDevice);
  CHECK(fails_naming("an earlier release of a resource failed", [] { synchronize(gpu); }));
  CHECK_NOTHROW(synchronize(gpu));
}

TEST_CASE("each thread has its own handle for each GPU, made with that GPU current") {
  struct Handle {
    explicit Handle(Device /*device*/) {}
    int made_on = unit::pretend::current_gpu;
  };
  Handle& mine = unit::per_thread<Handle>(gpu);
  CHECK(unit::per_thread<Handle>(Device::cuda(1)).made_on == 1);
  CHECK(&unit::per_thread<Handle>(gpu) == &mine);
  CHECK(unit::pretend::current_gpu == 0);
  bool shared = true;
  std::thread([&] { shared = &unit::per_thread<Handle>(gpu) == &mine; }).join();
  CHECK(!shared);
}

TEST_CASE("a thread that ends leaves its handle to the next") {
  static int made = 0, destroyed = 0;
  struct Handle {
    explicit Handle(Device /*device*/) { ++made; }
    ~Handle() { ++destroyed; }
  };
  for (int turn = 0; turn < 3; ++turn) std::thread([] { unit::per_thread<Handle>(gpu); }).join();
  CHECK(made == 1);
  CHECK(destroyed == 0);
}

}  // namespace weft::gpu_runtime_test
