#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "unet/diffusion.hpp"
#include "unet/model.hpp"

// The stored values come from tools/make_unet_values.py, which has the twins of `weights` and `folded`.
namespace examples::unet::model_test {

Tensor<float> weights(const std::string& name, const Shape& shape) {
  std::vector<float> values(shape.numel());
  const Index fan_in = shape.numel() / shape[0];
  Index at = std::accumulate(name.begin(), name.end(), Index{0});
  for (float& value : values) {
    value = static_cast<float>((static_cast<double>(at * at % 10007) / 5003 - 1) / std::sqrt(fan_in));
    ++at;
  }
  return tensor(values, shape);
}

std::vector<double> folded(const std::vector<float>& gradient, std::size_t fold) {
  std::vector<double> sums(fold);
  for (std::size_t at = 0; at < gradient.size(); ++at) sums[at % fold] += gradient[at];
  return sums;
}

TEMPLATE_TEST_CASE("a whole U-Net's loss and gradients are PyTorch's", "[unet]", contiguous, channels_last) {
  const StateDict stored = load_safetensors(WEFT_TEST_DATA "/unet.safetensors");
  const UNet<float> model{.dim = 16, .channels = 2, .classes = 5};
  StateDict state = state_dict(model);
  for (auto& [name, value] : state) value = weights(name, value.shape());
  load_state_dict(model, state);
  REQUIRE(state.size() + 5 == stored.size());

  const Tensor<float, TestType> guess = model(to_layout<TestType>(stored.at("images").as<float>()),
                                              stored.at("levels").as<i64>(), stored.at("labels").as<i64>());
  const auto loss = mse_loss(guess, stored.at("noise").as<float>());
  loss.backward();
  CHECK(std::abs(loss.item() / stored.at("loss").as<double>().item() - 1) < 1e-5);

  for (const auto& [name, parameter] : named_parameters(model)) {
    const auto expected = stored.at(name).template as<double>().to_vector();
    const auto got = folded(parameter.grad().template as<float, strided>().to_vector(), expected.size());
    double error = 0, size = 0;
    for (std::size_t k = 0; k < expected.size(); ++k) {
      error += std::abs(got[k] - expected[k]);
      size += std::abs(expected[k]);
    }
    INFO(name);
    CHECK(error < 1e-4 * size);
  }
}

TEST_CASE("with a model that knows the image, the loss is 0 and sampling finds that image", "[unet]") {
  manual_seed(3);
  const auto image = rand({2, 1, 4, 8}) * 2 - 1;
  const auto labels = zeros<i64>({2});
  const auto oracle = [&](const Tensor<float>& x, const Tensor<i64>& levels, const Tensor<i64>& /*labels*/) {
    const auto signal = reshape(index_select(cosine_signal(), 0, levels), {-1, 1, 1, 1});
    return (x - sqrt(signal) * image) / sqrt(1 - signal);
  };
  const Diffusion diffusion;
  CHECK(diffusion.noise_error(oracle, image, labels).item() < 1e-8);
  // What is left is the noise of level 0, whose variance is 4e-5.
  CHECK(mse_loss(diffusion.sample(oracle, labels, 4, 8), image).item() < 1e-4);
}

}  // namespace examples::unet::model_test
