#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "unet/diffusion.hpp"
#include "unet/extra_attention.hpp"
#include "unet/guidance.hpp"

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

template <class Layout>
void check_against(const StateDict& stored, const auto& model, const auto&... context) {
  StateDict state = state_dict(model);
  for (auto& [name, value] : state) value = weights(name, value.shape());
  load_state_dict(model, state);
  REQUIRE(state.size() + 5 + sizeof...(context) == stored.size());

  const Tensor<float, Layout> guess = model(to_layout<Layout>(stored.at("images").as<float>()),
                                            stored.at("levels").as<i64>(), stored.at("labels").as<i64>(), context...);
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

TEMPLATE_TEST_CASE("a whole U-Net's loss and gradients are PyTorch's", "[unet]", contiguous, channels_last) {
  const UNet<float> model{.dim = 16, .channels = 2, .classes = 5};
  check_against<TestType>(load_safetensors(WEFT_TEST_DATA "/unet.safetensors"), model);
}

TEMPLATE_TEST_CASE("so they are with linear attention, and cross-attention on a padded sequence", "[unet]", contiguous,
                   channels_last) {
  const StateDict stored = load_safetensors(WEFT_TEST_DATA "/unet_attentive.safetensors");
  AttentiveUNet<float> model{.dim = 16, .channels = 2, .classes = 5};
  add_linear_attention(model);
  add_cross_attention(model, 10);
  check_against<TestType>(stored, model, stored.at("context").as<float>(), stored.at("visible").as<bool>());
  CHECK_THROWS_AS(model.mid.extra(zeros({1, 64, 2, 2})), Error);
}

TEST_CASE("guidance drops the given share of labels, and extrapolates from the unlabelled prediction", "[unet]") {
  manual_seed(1);
  const auto kept = drop_labels(full<i64>({4000}, 3), 0.25, 7).to_vector();
  const auto dropped = std::count(kept.begin(), kept.end(), 7);
  CHECK(std::abs(dropped - 1000) < 100);
  CHECK(std::count(kept.begin(), kept.end(), 3) == 4000 - dropped);

  const auto model = [](const Tensor<float>& x, const Tensor<i64>& /*levels*/, const Tensor<i64>& labels) {
    return x * cast<float>(labels);
  };
  const auto at_scale = [&](double scale) {
    return guided(model, scale, 7)(full({1}, 2.0), {}, full<i64>({1}, 3)).item();
  };
  CHECK(at_scale(0) == 14);
  CHECK(at_scale(1) == 6);
  CHECK(at_scale(2.5) == -6);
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
