#include <unistd.h>

#include <filesystem>
#include <tuple>
#include <vector>
#include <weft/weft.hpp>

#include "nn/snapshot.hpp"
#include "nn/zoo.hpp"
#include "support/catch.hpp"
#include "support/on_both_devices.hpp"
#include "support/subclasses.hpp"

namespace weft::gpu_modules_test {

using namespace test;

constexpr Device gpu = Device::cuda(), cpu = Device::cpu();

bool is_all_on(Device device, const auto& module) {
  bool all = true;
  for (const auto& [name, tensor] : state_dict(module)) all &= tensor.device() == device;
  for (const AnyParameter& parameter : parameters(module))
    all &= !parameter.has_grad() || parameter.grad().device() == device;
  return all;
}

TEST_CASE("every stock layer is made, moved and trained on a GPU as on the CPU, without waiting") {
  manual_seed(1);
  const Zoo<double> reference, moved = clone(reference);
  const auto made_there = [] {
    manual_seed(1);
    const OnDevice scope(gpu);
    return Zoo<double>();
  }();
  CHECK(is_all_on(gpu, made_there));
  CHECK(difference(snapshot(made_there), snapshot(reference), 1e-12) == "none");
  for (const Zoo<double>* zoo : {&reference, &made_there}) {
    manual_seed(3);
    reset_parameters(*zoo);
  }
  CHECK(difference(snapshot(made_there), snapshot(reference), 1e-12) == "none");

  load_state_dict(moved, state_dict(made_there));
  optim::SGD here(reference, {.lr = 0.01, .momentum = 0.5}), there(moved, {.lr = 0.01, .momentum = 0.5});
  const auto step = [](const Zoo<double>& zoo, optim::SGD& optimizer) {
    manual_seed(2);
    zoo.loss().backward();
    optimizer.step();
  };
  for (const Device device : {cpu, gpu, cpu}) {
    to(moved, device);
    step(reference, here);
    const auto waits = waits_in([&] { step(moved, there); });
    if (device.is_cuda()) CHECK(waits == 0);
    CHECK(is_all_on(device, moved));
    CHECK(difference(snapshot(moved), snapshot(reference), 1e-8) == "none");
  }
}

TEST_CASE("layers make their masks on the device of their input") {
  manual_seed(4);
  const std::tuple layers{nn::MultiheadAttention<double>(4, 2), nn::GRU<double>(4, 4)};
  const auto x = randn<double>({3, 2, 4});
  const auto run = [&](Device device) {
    to(layers, device);
    const auto y = std::get<1>(layers)(to(x, device), std::vector<Index>{3, 2}).output.detach();
    const auto padding = to(tensor<bool>({{false, false, false}, {false, true, false}}), device);
    return std::get<0>(layers).with_weights(y, y, y, {.key_padding_mask = padding, .is_causal = true}).output.detach();
  };
  const auto want = run(cpu);
  CHECK(difference_from_cpu(run(gpu), want, 1e-10) == "none");
}

TEST_CASE("initialisers give a tensor on a GPU the CPU's values") {
  const auto check = [](const auto& initialise) {
    manual_seed(5);
    const Tensor<double> want = initialise(empty<double>({3, 4}));
    manual_seed(5);
    CHECK(difference_from_cpu(initialise(to_gpu(zeros<double>({3, 4}))), want, 1e-12) == "none");
  };
  check([](const Tensor<double>& x) { return nn::init::trunc_normal_(x); });
  check([](const Tensor<double>& x) { return nn::init::orthogonal_(x); });
  check([](const Tensor<double>& x) { return nn::init::kaiming_normal_(x); });
  check([](const Tensor<double>& x) { return nn::init::eye_(x); });
}

TEST_CASE("ties, hooks and wrappers survive a move to a GPU and a cast there") {
  using Layer = nn::Linear<Params<double, wrapper<Pair>>>;
  std::tuple model{Layer(2, 2), Layer(2, 2)};
  auto& [first, second] = model;
  tie_weights(second.weight, first.weight);
  std::vector<Device> seen;
  first.weight.register_hook([&](const AnyTensor& gradient) { seen.push_back(gradient.device()); });
  const Snapshot want = snapshot(model);
  to(model, gpu);
  CHECK(second.weight.is_same(first.weight));
  load_state_dict(model, clone(state_dict(model)));
  CHECK(difference(snapshot(model), want) == "none");
  sum(unwrap(second(first(to_gpu(ones<double>({1, 2}))))).a).backward();
  CHECK(seen == std::vector{gpu});
  const auto narrowed = cast<float>(std::move(model));
  CHECK(is_all_on(gpu, narrowed));
}

TEST_CASE("a move that fails leaves a module where it was") {
  const nn::Linear<double> layer(2, 2);
  CHECK(fails_naming("number of GPUs", [&] { to(layer, Device::cuda(cuda_device_count())); }));
  CHECK(is_all_on(cpu, layer));
}

TEST_CASE("a module on a GPU is saved, and loaded on any device and in any floating type") {
  const auto path = std::filesystem::temp_directory_path() / detail::concat({"weft-gpu-", getpid()});
  const nn::Conv2d<Params<float, channels_last>> conv(2, 3, 2);
  const Snapshot want = snapshot(conv);
  to(conv, gpu);
  save_safetensors(path, conv);
  const StateDict stored = load_safetensors(path);
  std::filesystem::remove(path);
  const StateDict own = state_dict(conv);
  for (const StateDict* state : {&stored, &own}) {
    for (const Device device : {cpu, gpu, Device::meta()}) {
      const OnDevice scope(device);
      const nn::Conv2d<double> loaded(2, 3, 2);
      load_state_dict(loaded, *state);
      CHECK(is_all_on(device.is_meta() ? state->at("weight").device() : device, loaded));
      CHECK(difference(snapshot(loaded), want) == "none");
    }
  }
}

TEST_CASE("loaders give the same batches from a GPU, and in pinned memory") {
  const auto images = to_layout<channels_last>(reshape(cast<float>(arange(60)), {5, 2, 3, 2}));
  data::TensorLoader here(std::tuple{images}, {.batch_size = 3, .shuffle = true, .pin_memory = true});
  data::TensorLoader there(std::tuple{to_gpu(images)}, {.batch_size = 3, .shuffle = true});
  for (int turn = 0; turn < 3; ++turn) {
    const auto [want] = here.next();
    CHECK(is_pinned(want));
    Tensor<float, channels_last> got;
    CHECK(waits_in([&] { std::tie(got) = there.next(); }) == 0);
    CHECK(difference_from_cpu(got, want) == "none");
  }

  using Sample = std::tuple<Tensor<float>, Tensor<float>, int>;
  const auto sample = [](float value, Device device) { return Sample(tensor(value), to(tensor(-value), device), 7); };
  data::DataLoader loader(std::vector{sample(1, gpu), sample(2, gpu), sample(3, gpu), sample(4, cpu)},
                          {.batch_size = 2, .num_workers = 2, .pin_memory = true});
  const auto [a, b, labels] = loader.next();
  CHECK((is_pinned(a) && b.device() == gpu && is_pinned(labels)));
  CHECK((values(a) == Values{1, 2} && values(b) == Values{-1, -2} && values(labels) == Values{7, 7}));
  CHECK(fails_naming("'sample.1' is on cpu in item 1 of the batch, expected cuda:0", [&] { loader.next(); }));
}

}  // namespace weft::gpu_modules_test
