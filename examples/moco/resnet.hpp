#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>
#include <weft/weft.hpp>

// ResNet (He et al., 2015) with basic blocks, under the parameter names of timm and torchvision. Feature maps are
// (batch, channels, height, width), and keep the layout of the input throughout.
namespace examples::moco {

using namespace weft;

/// The defaults make ResNet-18.
struct ResNetConfig {
  Index channels = 3;
  /// With 0 there is no classifier, and the network gives its pooled features.
  Index classes = 1000;
  /// The channels of the first stage. Each later one doubles them, and halves the height and the width.
  Index width = 64;
  /// How many blocks each stage has. A stage with none is left out.
  std::array<Index, 4> depths = {2, 2, 2, 2};
  /// The stem is a 3 x 3 convolution of stride 2, in place of a 7 x 7 one and a max pool.
  bool small_images = false;

  Index features() const {
    Index last = width;
    for (int stage = 0; stage < 4; ++stage) last = depths[stage] > 0 ? width << stage : last;
    return last;
  }
};

/// A convolution for a BatchNorm to follow, which would cancel its bias.
template <class P>
nn::Conv2d<P> convolution(Index in, Index out, Index kernel, Index stride) {
  return {in, out, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}};
}

template <class P>
struct BasicBlock {
  nn::Conv2d<P> conv1;
  nn::BatchNorm2d<P> bn1;
  nn::Conv2d<P> conv2;
  nn::BatchNorm2d<P> bn2;
  std::optional<nn::Sequential<nn::Conv2d<P>, nn::BatchNorm2d<P>>> downsample;
  WEFT_MODULE(BasicBlock, conv1, bn1, conv2, bn2, downsample);

  BasicBlock(Index in, Index out, Index stride)
      : conv1(convolution<P>(in, out, 3, stride)), bn1(out), conv2(convolution<P>(out, out, 3, 1)), bn2(out) {
    if (in != out || stride != 1) downsample.emplace(convolution<P>(in, out, 1, stride), nn::BatchNorm2d<P>(out));
  }

  auto operator()(const auto& x) const {
    const auto residual = bn2(conv2(relu(bn1(conv1(x)))));
    return relu(residual + (downsample ? (*downsample)(x) : x));
  }
};

template <class P>
struct ResNet {
  ResNetConfig config;
  nn::Conv2d<P> conv1;
  nn::BatchNorm2d<P> bn1;
  std::vector<BasicBlock<P>> layer1, layer2, layer3, layer4;
  std::optional<nn::Linear<P>> fc;
  WEFT_MODULE(ResNet, config, conv1, bn1, layer1, layer2, layer3, layer4, fc);

  explicit ResNet(const ResNetConfig& given = {})
      : config(given),
        conv1(convolution<P>(given.channels, given.width, given.small_images ? 3 : 7, 2)),
        bn1(given.width) {
    Index in = config.width, stage = 0;
    for (auto* blocks : {&layer1, &layer2, &layer3, &layer4}) {
      const Index out = config.width << stage;
      for (Index k = 0; k < config.depths[stage]; ++k) {
        blocks->emplace_back(std::exchange(in, out), out, stage > 0 && k == 0 ? 2 : 1);
      }
      ++stage;
    }
    if (config.classes != 0) fc.emplace(in, config.classes);
  }

  /// (batch, channels, height, width) -> (batch, classes), or with no classes (batch, features).
  auto operator()(const auto& images) const {
    auto h = relu(bn1(conv1(images)));
    if (!config.small_images) h = max_pool2d(h, 3, {.stride = 2, .padding = 1});
    for (const auto* blocks : {&layer1, &layer2, &layer3, &layer4}) {
      for (const auto& block : *blocks) h = block(h);
    }
    const auto features = mean(h, {2, 3});
    return fc ? (*fc)(features) : features;
  }
};

}  // namespace examples::moco
