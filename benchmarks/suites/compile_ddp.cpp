#include <chrono>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "../harness.hpp"

using namespace weft;

namespace {

constexpr int ranks = 2;
constexpr double link_bytes_per_second = 250e6;

/// Threads' transport, slowed to the rate of a network. Like a network card, it takes no processor time for that.
class SlowLink final : public detail::Transport {
 public:
  SlowLink(const detail::Ref<detail::Hub>& hub, int own_rank)
      : Transport(own_rank, ranks, 60, detail::kernels::combine<>), fast_(hub, own_rank, timeout(), combine) {}

  void transfer(detail::Parcel* parcels, int count) override {
    Index sent = 0;
    for (int k = 0; k < count; ++k) sent += parcels[k].outgoing ? parcels[k].bytes : 0;
    std::this_thread::sleep_for(std::chrono::duration<double>(static_cast<double>(sent) / link_bytes_per_second));
    fast_.transfer(parcels, count);
  }
  void leave(const std::string& reason) override { fast_.leave(reason); }
  std::string farewell_of(int peer) override { return fast_.farewell_of(peer); }

 private:
  detail::ThreadTransport fast_;
};

struct Layers {
  std::vector<nn::Linear<float>> layers;
  WEFT_FIELDS(Layers, layers);

  Tensor<float> operator()(Tensor<float> x) const {
    for (const auto& layer : layers) x = x + gelu(layer(x));
    return x;
  }
};

void train(benchmarks::Trial& trial, const dist::Group& world) {
  const auto batch = clone(trial.inputs.at("batches").as<float>()[world.rank()]);
  const StateDict weights = sub_dict(trial.inputs, "model");
  Layers model;
  while (2 * model.layers.size() < weights.size()) model.layers.emplace_back(batch.size(1), batch.size(1));
  load_state_dict(model, weights);
  dist::DDP ddp(std::move(model), world, {.bucket_cap_bytes = 1 << 20});
  const auto loss = compile([&] { return mean(square(ddp(batch))); }, {.cut_at_buckets = trial.variant == "cuts"});
  const auto step = [&] {
    zero_grad(ddp.module());
    loss().backward();
  };
  trial.time(step);

  const Profiler profiler;
  step();
  const std::string trace = profiler.chrome_trace();
  trial.results["trace"] = tensor(std::vector<std::uint8_t>(trace.begin(), trace.end()));
  for (const auto& [name, parameter] : named_parameters(ddp.module()))
    trial.results[name] = clone(parameter.grad().as<float>());
}

void training_step(benchmarks::Trial& trial) {
  const detail::Ref<detail::Hub> hub(new detail::Hub(ranks));
  benchmarks::Trial other = trial;
  dist::spawn(ranks, [&](const dist::Group& threads) {
    const detail::Ref<detail::Transport> link(new SlowLink(hub, threads.rank()));
    train(threads.rank() == 0 ? trial : other, detail::GroupAccess::world(link));
  });
}

}  // namespace

int main(int argc, char** argv) { return benchmarks::run(argc, argv, training_step); }
