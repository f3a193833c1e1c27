#include "distributed/fsdp_support.hpp"

namespace weft::fsdp_gpu_test {
using namespace fsdp_test;

TEST_CASE("FSDP computes on the GPUs, with its shards there or offloaded to the CPU", "[gpu][fsdp]") {
  const bool offload = GENERATE(false, true), mixed = GENERATE(false, true);
  const auto step = [](const auto& model, const Tensor<float>& x) {
    optim::SGD optimizer(model, {.lr = 0.1, .momentum = 0.9});
    sum(through(model, {0, 1, 2}, x)).backward();
    clip_grad_norm_(model, 1);
    optimizer.step();
  };
  const Layers<float> plain = layers_of(3, 3);
  step(plain, full({1, 3}, 0.5));

  dist::spawn(2, [&](dist::Group& world) {
    const Device gpu = Device::cuda(world.rank());
    dist::FSDPOptions options{.max_resident_units = 2, .cpu_offload = offload, .device = gpu};
    if (mixed) options.mixed_precision = dist::mixed_precision<bf16>();
    const ShardedLayers model = sharded_layers(world, 3, 3, options);
    step(model, to(full({1, 3}, world.rank()), gpu));
    const auto& weight = model.module()[0].weight;
    expect(weight.device() == (offload ? Device::cpu() : gpu) && weight.grad().device() == weight.device());
    expect(same_state(dist::full_state_dict(model), state_dict(plain), mixed ? 2e-3 : 1e-6));
  });
}

}  // namespace weft::fsdp_gpu_test
