#include <thread>
#include <vector>
#include <weft/weft.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"

namespace weft::gpu_memory_test {

using namespace test;

constexpr Device gpu = Device::cuda(), cpu = Device::cpu();

Tensor<float> counting(const Shape& shape, float first = 0) {
  Tensor<float> result = empty(shape);
  for (Index k = 0; k < result.numel(); ++k) result.data()[k] = first + static_cast<float>(k % 100'000);
  return result;
}

Tensor<float> empty_on(Device device, Index count) {
  const OnDevice scope(device);
  return empty({count});
}

TEST_CASE("a tensor keeps its values and layout on the way to a GPU and back") {
  const auto x = to_layout<channels_last>(counting({2, 3, 4, 5}));
  const Tensor<float, channels_last> there = to(x, gpu);
  CHECK(there.device() == gpu);
  CHECK(there.strides() == x.strides());
  CHECK(to(there, gpu).is_same(there));
  CHECK(values(there) == values(x));
  CHECK(values(to(there, cpu)) == values(x));
  CHECK(values(to(transpose(x, 0, 3), gpu)) == values(transpose(x, 0, 3)));
  CHECK(to(empty({0, 3}), gpu).to_vector().empty());

  const OnDevice scope(gpu);
  CHECK(tensor<i64>({4, 5}).device() == gpu);
  CHECK(values(tensor<u8>({{1, 2}, {3, 4}})) == Values{1, 2, 3, 4});
  CHECK(tensor<bf16>(1.5).item() == bf16(1.5F));
}

TEST_CASE("copy_ crosses devices in any layouts, and broadcasts") {
  for (const bool upwards : {true, false}) {
    const Device from = upwards ? cpu : gpu, onto = upwards ? gpu : cpu;
    const auto source = to(counting({2, 3, 4}), from);
    const auto target = to(zeros<float, channels_last>({2, 3, 4}), onto);
    CHECK(values(target.copy_(source)) == values(source));
    const auto grid = to(zeros({3, 2}), onto);
    transpose(grid, 0, 1).copy_(to(tensor<float>({1, 2, 3}), from));
    CHECK(values(grid) == Values{1, 1, 2, 2, 3, 3});
  }
}

TEST_CASE("a copy to a GPU does not wait, and its source may change or go at once") {
  const Index large = 5'000'000;  // more than one staging block
  const auto x = counting({large});
  const auto waits = gpu_waits();
  const auto there = to(x, gpu), from_pinned = to(pin_memory(counting({100}, 7)), gpu);
  x.zero_();
  const auto reusing = pin_memory(zeros({100}));
  CHECK(gpu_waits() == waits);
  CHECK(there.to_vector() == counting({large}).to_vector());
  CHECK(values(from_pinned) == values(counting({100}, 7)));
  CHECK(gpu_waits() == waits + 2);
}

TEST_CASE("the host waits for a pinned tensor's copies when it uses the tensor, and not before") {
  const auto pinned = pin_memory(counting({6}));
  CHECK((is_pinned(pinned) && is_pinned(pinned[{1, 3}]) && !is_pinned(counting({6}))));
  CHECK(pin_memory(pinned).is_same(pinned));
  const auto alias = from_blob(pinned.data() + 2, {2});

  const auto waits = gpu_waits();
  const auto there = to(pinned, gpu);
  const auto back = to(there, cpu, {.non_blocking = true});
  CHECK(gpu_waits() == waits);
  pinned.fill_(9);
  CHECK(is_pinned(back));
  CHECK(values(back) == values(counting({6})));

  alias.copy_(there[{4, 6}]);
  CHECK(values(alias) == Values{4, 5});
  pinned.copy_(there);
  CHECK(values(pinned) == values(counting({6})));
}

TEST_CASE("copies between GPUs are in order with the work on both") {
  const Device other = Device::cuda(cuda_device_count() - 1);
  if (other == gpu) WARN("There is one GPU, so nothing travels between two.");
  const auto source = to(counting({50}), gpu), target = to(zeros({50}), other);
  const auto waits = gpu_waits();
  target.copy_(source);
  source.fill_(-1);
  CHECK(gpu_waits() == waits);
  CHECK(values(target) == values(counting({50})));

  target.copy_(counting({50}, 3));
  CHECK(values(source.copy_(target)) == values(counting({50}, 3)));

  const auto relay = to(to(counting({50}, 5), gpu), cpu, {.non_blocking = true});
  CHECK(values(to(relay, other)) == values(counting({50}, 5)));
  const auto sent = to(relay, gpu);
  CHECK(values(relay.copy_(target)) == values(counting({50}, 3)));
  CHECK(values(sent) == values(counting({50}, 5)));
}

TEST_CASE("threads hand tensors on a GPU to each other without waiting") {
  std::vector<Tensor<float>> made(4);
  std::vector<std::thread> threads;
  threads.reserve(made.size());
  for (Tensor<float>& result : made) {
    threads.emplace_back([&result, first = static_cast<float>(threads.size())] {
      for (int turn = 0; turn < 50; ++turn) result = clone(to(counting({64}, first), gpu));
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (int k = 0; k < 4; ++k) CHECK(values(made[k]) == values(counting({64}, k)));
}

TEST_CASE("a GPU's freed memory is counted, reused, and kept only up to the limit") {
  constexpr std::size_t block = 1 << 20;
  constexpr Index floats = block / sizeof(float);
  empty_cache(gpu);
  set_cache_limit(2 * block, gpu);
  reset_peak_memory(gpu);
  const MemoryStats before = memory_stats(gpu);
  const std::size_t on_cpu = memory_stats(cpu).live_bytes;
  {
    const auto a = empty_on(gpu, floats), b = empty_on(gpu, floats), c = empty_on(gpu, floats);
    CHECK(memory_stats(gpu).live_bytes == before.live_bytes + 3 * block);
    CHECK(memory_stats(cpu).live_bytes == on_cpu);
  }
  CHECK(memory_stats(gpu).cached_bytes == 2 * block);
  empty_on(gpu, floats);
  const MemoryStats after = memory_stats(gpu);
  CHECK(after.live_bytes == before.live_bytes);
  CHECK(after.peak_bytes == before.live_bytes + 3 * block);
  CHECK(after.system_allocations == before.system_allocations + 3);
  set_cache_limit(0, gpu);
  CHECK(memory_stats(gpu).cached_bytes == 0);
}

TEST_CASE("misuse of a GPU says what is wrong, and leaves it usable") {
  const auto here = counting({3}), there = to(here, gpu);
  CHECK(fails_naming("out of memory on cuda:0", [] { empty_on(gpu, Index{1} << 48); }));
  CHECK(fails_naming("expected one below the number of GPUs", [&] { to(here, Device::cuda(cuda_device_count())); }));
  CHECK(fails_naming("expected 0 to 63", [] { Device::cuda(-1); }));
  CHECK(fails_naming("weft::add: got tensors on cpu and on cuda:0", [&] { here + there; }));
  CHECK(fails_naming("the tensor is on cuda:0", [&] { there.data(); }));
  CHECK(fails_naming("'x' is on cpu", [&] { device_data(here); }));
  CHECK(fails_naming("'x' is on cuda:0", [&] { pin_memory(there); }));
  CHECK(fails_naming("'device' is cpu", [] { cuda_stream(cpu); }));
  CHECK(device_data(there[{1, 3}]) == device_data(there) + 1);
  CHECK(cuda_stream(gpu) != nullptr);
  CHECK(values(there) == values(here));
}

TEST_CASE("a tensor on a GPU prints as on the CPU, with its device") {
  CHECK(to_string(to(tensor<float>({1, 2}), gpu)) == "tensor([1., 2.], float [2], cuda:0)");
  const auto huge = [](Device device) { return to_string(expand(to(counting({2}), device), {1 << 20, 1 << 20, 2})); };
  std::string expected = huge(cpu);
  CHECK(huge(gpu) == expected.insert(expected.size() - 1, ", cuda:0"));
}

}  // namespace weft::gpu_memory_test
