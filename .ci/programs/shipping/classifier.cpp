#include "classifier.hpp"

#include <algorithm>
#include <weft/weft.hpp>
using namespace weft;

namespace {

template <class P>
struct Net {
  nn::Conv2d<P> conv{1, 8, 3};
  nn::GroupNorm<P> norm{2, 8};
  nn::Linear<P> head{8 * 6 * 6, 2};
  WEFT_FIELDS(Net, conv, norm, head);

  auto operator()(const auto& x) const { return head(flatten(silu(norm(conv(x))), 1)); }
};

}  // namespace

struct Classifier::State {
  Net<float> net;
  optim::AdamW optimizer{net, {.lr = 1e-2}};
};

Classifier::Classifier() : state_(std::make_unique<State>()) {}
Classifier::~Classifier() = default;

float Classifier::train(const Tensor<float>& images, const Tensor<i64>& labels) {
  state_->optimizer.zero_grad();
  const auto loss = cross_entropy(state_->net(images), labels);
  loss.backward();
  state_->optimizer.step();
  return loss.item();
}

int Classifier::classify(std::span<const float, 64> pixels) const {
  const NoGrad inference;
  const auto image = empty({1, 1, 8, 8});
  std::copy(pixels.begin(), pixels.end(), image.data());
  return static_cast<int>(argmax(state_->net(image), 1).item());
}

void Classifier::save(const std::string& path) const { save_safetensors(path, state_->net); }
