#include <weft/weft.hpp>

#include "gpu/layer_checks.hpp"
#include "nn/snapshot.hpp"
#include "support/catch.hpp"
#include "support/on_both_devices.hpp"
#include "unet/diffusion.hpp"
#include "unet/model.hpp"

namespace weft::gpu_unet_test {

using namespace test;

/// The example's recipe, on a small model.
template <class Layout>
struct Training {
  Training(const examples::unet::UNet<float>& initial, Device chosen) : device(chosen), model(clone(initial)) {
    to(model, device);
  }

  Tensor<float> step(const Tensor<float>& images, const Tensor<i64>& labels) {
    const OnDevice scope(device);
    const auto denoiser = [&](const auto& x, const auto&... conditions) {
      return to_layout<contiguous>(model(to_layout<Layout>(x), conditions...));
    };
    optimizer.zero_grad();
    const auto loss = diffusion.noise_error(denoiser, to(images, device), to(labels, device));
    loss.backward();
    clip_grad_norm_async_(model, 1);
    optimizer.step();
    return loss.detach();
  }

  Device device;
  examples::unet::UNet<float> model;
  examples::unet::Diffusion diffusion = [&] {
    const OnDevice scope(device);
    return examples::unet::Diffusion();
  }();
  // With the usual eps, a gradient that is all rounding error would still make a full step.
  optim::AdamW optimizer{model, {.lr = 1e-2, .eps = 1e-3}};
};

TEMPLATE_TEST_CASE("a U-Net's training steps on a GPU are the CPU's, and never wait", "[unet]", contiguous,
                   channels_last) {
  const layer_checks::MathScope exact;
  manual_seed(1);
  const examples::unet::UNet<float> initial{.dim = 8};
  Training<TestType> here(initial, Device::cpu()), there(initial, Device::cuda());
  const std::size_t idle = memory_stats(there.device).live_bytes;
  for (int turn = 0; turn < 2; ++turn) {
    const auto images = randn({2, 1, 8, 12});
    const auto labels = randint(10, {2});
    const Generator generator = default_generator();
    const Tensor<float> want = here.step(images, labels);
    default_generator() = generator;
    Tensor<float> got;
    CHECK(waits_in([&] { got = there.step(images, labels); }) == 0);
    CHECK(difference_from_cpu(got, want, 1e-4) == "none");
    CHECK(difference(snapshot(there.model), snapshot(here.model), 2e-4) == "none");
  }
  // All that stays is a gradient and two moments for each parameter.
  CHECK(memory_stats(there.device).live_bytes - idle <= 3 * sizeof(float) * count_parameters(initial));
}

}  // namespace weft::gpu_unet_test
