#include "distributed/ddp_support.hpp"

namespace weft::ddp_gpu_test {
using namespace ddp_test;

TEST_CASE("DDP goes on after a move to the GPUs, and waits for them only to compare the weights", "[gpu][ddp]") {
  dist::spawn(2, [](dist::Group& world) {
    for (const bool compares : {true, false}) {
      ToyDDP ddp(Toy{}, world, {.bucket_cap_bytes = 8, .check_replicas = compares});
      use_all(ddp, world.rank()).backward();
      const Device gpu = Device::cuda(world.rank());
      to(ddp, gpu);
      ddp.module().counter.fill_(5 + world.rank());
      use_all(ddp, world.rank()).backward();
      ddp.set_communication_hook(dist::CompressTo<bf16>{});
      const auto waits = gpu_waits();
      use_all(ddp, world.rank() + 0.001).backward();
      expect((gpu_waits() != waits) == compares);
      expect(ddp.module().a.grad().device() == gpu && gradients(ddp) == Values(3, 1.5));
      expect(ddp.module().counter.item() == 5);
    }
  });
}

TEST_CASE("SyncBatchNorm gives the CPU's results on GPUs", "[gpu][ddp]") {
  dist::spawn(2, [](dist::Group& world) {
    manual_seed(world.rank());
    const auto x = randn({1 + world.rank(), 3, 4}), upstream = randn(x.shape());
    const auto run_on = [&](Device device) {
      const dist::SyncBatchNorm<float> norm(3, world);
      to(norm, device);
      const auto input = to(x, device).detach().requires_grad_();
      const auto y = norm(input);
      y.backward(to(upstream, device));
      return std::vector{values(y), values(input.grad()), values(norm.weight.grad()), values(norm.running_var)};
    };
    const auto expected = run_on(Device::cpu()), got = run_on(Device::cuda(world.rank()));
    for (std::size_t k = 0; k < got.size(); ++k) expect(near(got[k], expected[k], 1e-5));
  });
}

}  // namespace weft::ddp_gpu_test
